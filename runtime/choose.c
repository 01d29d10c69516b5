#include "runtime/choose.h"

#include "core/plan.h"

#include <math.h>
#include <string.h>

void kw_choice_free(kw_choice *choice)
{
    json_decref(choice->entry);
    kw_cubin_free(&choice->cubin);
    kw_text_free(&choice->passed_over);
    *choice = (kw_choice){0};
}

const char *kw_origin_name(kw_origin origin)
{
    static const char *const names[] = {"winner", "untimed", "neighbour", "compiled"};
    return names[__builtin_ctz(origin)];
}

/* How well an entry serves as this origin: lower is better, and INFINITY is not at all. */
static double rank(const kw_wish *wish, const json_t *entry, kw_origin origin)
{
    const char *profile = kw_json_string(entry, "profile");
    bool is_build = !*profile, is_here = kw_entry_is_winner_on(entry, wish->device);
    double by_profile = strcmp(profile, wish->profile) == 0        ? 0
                        : strcmp(profile, KW_DEFAULT_PROFILE) == 0 ? 1
                                                                   : INFINITY;

    if (!kw_target_runs(&wish->device->target, kw_json_string(entry, "arch")))
        return INFINITY;
    if (origin == KW_ORIGIN_WINNER)
        return is_here ? by_profile : INFINITY;
    if (origin == KW_ORIGIN_UNTIMED) /* code for this very architecture first; then what was timed somewhere */
        return is_here ? INFINITY
                       : (is_build ? 2 : by_profile) +
                             4 * (strcmp(kw_json_string(entry, "arch"), wish->device->target.arch) != 0);

    const kw_signature *signature = wish->key.signature;
    kw_shape own = kw_shape_largest(signature, &wish->key.shape), other;
    if (is_build || kw_shape_parse(signature, kw_json_string(entry, "key"), KW_NEED_KEY, &other, NULL) != KW_OK)
        return INFINITY;
    double distance = kw_shape_distance(signature, &own, &other);
    return distance == 0 ? INFINITY : distance + 1e-6 * by_profile + 1e3 * !is_here;
}

static kw_status check_borrowed(const kw_wish *wish, json_t *json, kw_error *err)
{
    kw_shape largest = kw_shape_largest(wish->key.signature, &wish->key.shape);
    kw_plan *plan;

    KW_TRY(kw_plan_parse(json, wish->key.signature, &plan, err));
    kw_status status = kw_plan_fits(plan, largest.values, wish->max_borrowed_workspace_bytes, err);
    kw_plan_free(plan);
    return status;
}

static kw_status try_entry(kw_store *store, const kw_wish *wish, kw_choice *choice, kw_error *err)
{
    KW_TRY(kw_cubins_read(store, kw_json_string(choice->entry, "cubin"), &choice->cubin, err));
    if (choice->origin == KW_ORIGIN_NEIGHBOUR)
        KW_TRY(check_borrowed(wish, choice->cubin.plan, err));
    return wish->accept ? wish->accept(wish->user, choice, err) : KW_OK;
}

/* Takes the best entry out of `entries`, or returns NULL. */
static json_t *take_best(const kw_wish *wish, json_t *entries, kw_origin origin)
{
    double best = INFINITY;
    size_t best_at = 0, i;
    json_t *entry;

    json_array_foreach (entries, i, entry) {
        double value = rank(wish, entry, origin);
        if (value < best) {
            best = value;
            best_at = i;
        }
    }
    if (best == INFINITY)
        return NULL;
    entry = json_incref(json_array_get(entries, best_at));
    json_array_remove(entries, best_at);
    return entry;
}

/* Leaves choice->entry NULL when no entry of this origin will do. */
static kw_status try_origin(kw_store *store, const kw_wish *wish, kw_choice *choice, kw_error *err)
{
    kw_scope scope = choice->origin == KW_ORIGIN_NEIGHBOUR ? KW_SCOPE_FAMILY : KW_SCOPE_KEY;
    json_t *entries;
    kw_error why;

    KW_TRY(kw_entries_read(store, &wish->key, scope, &entries, err));
    while ((choice->entry = take_best(wish, entries, choice->origin)) &&
           try_entry(store, wish, choice, &why) != KW_OK) {
        kw_text_printf(&choice->passed_over, "%sthe %s of %s: %s", choice->passed_over.size ? "; " : "",
                       kw_json_string(choice->entry, "kind"), kw_json_string(choice->entry, "key"), why.message);
        kw_cubin_free(&choice->cubin);
        json_decref(choice->entry);
    }
    json_decref(entries);
    return KW_OK;
}

kw_status kw_choose(kw_store *store, const kw_wish *wish, kw_choice *out, kw_error *err)
{
    static const kw_origin order[] = {KW_ORIGIN_WINNER, KW_ORIGIN_UNTIMED, KW_ORIGIN_NEIGHBOUR};
    unsigned forbid = wish->forbid | (wish->can_compile && !wish->key.signature->borrows ? KW_ORIGIN_NEIGHBOUR : 0);
    kw_text key = {0};

    *out = (kw_choice){0};
    for (size_t i = 0; i < KW_COUNT(order); i++) {
        out->origin = order[i];
        if (!(forbid & order[i]))
            KW_TRY(try_origin(store, wish, out, err));
        if (out->entry)
            return KW_OK;
    }
    kw_shape_append(&key, wish->key.signature, &wish->key.shape, KW_FORM_KEY);
    kw_error_set(err, KW_ERROR_NOT_FOUND,
                 "%s has no %s for %s %s on %s (revision %.8s); run autotune for this shape%s%s", store->path,
                 wish->forbid & KW_ORIGIN_UNTIMED ? "winner" : "winner or fallback", wish->key.signature->name,
                 kw_text_string(&key), wish->device->name, wish->key.revision,
                 out->passed_over.size ? "; passed over " : "", kw_text_string(&out->passed_over));
    kw_text_free(&key);
    return KW_ERROR_NOT_FOUND;
}
