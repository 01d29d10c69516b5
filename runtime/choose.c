#include "runtime/choose.h"

#include "cache/refutations.h"
#include "core/machine_code.h"
#include "core/plan.h"
#include "runtime/maker.h"
#include "runtime/rank.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_STAND_INS = 512,       /* for a default variant that cannot serve */
    MAX_STAND_IN_COMPILES = 8, /* among those */
    MAX_NOTES = 4
};

/* A step's status reports only a database that cannot be used. Whatever is wrong with one variant passes it over. */
typedef struct chooser {
    const kw_wish *wish;
    kw_choice *choice;
    bool is_made;
    kw_entries own, series;
    bool has_refutations;
    json_t *avoided; /* variants that were refuted, or did not load */
    int notes, compiles;
    kw_error failure; /* why the script's default could not be made */
} chooser;

static void clear_attempt(kw_choice *choice)
{
    kw_entry_free(&choice->source);
    json_decref(choice->variant);
    kw_cubin_free(&choice->cubin);
    *choice = (kw_choice){.source = choice->source, .passed_over = choice->passed_over};
}

void kw_choice_free(kw_choice *choice)
{
    clear_attempt(choice);
    kw_text_free(&choice->passed_over);
}

const char *kw_origin_name(kw_origin origin)
{
    static const char *const names[] = {"winner", "untimed", "neighbour", "compiled"};
    return names[__builtin_ctz(origin)];
}

static kw_status pass_over(chooser *c, const char *why)
{
    const kw_entry *source = &c->choice->source;
    kw_text *notes = &c->choice->passed_over;

    if (c->notes++ >= MAX_NOTES)
        return KW_OK;
    kw_text_printf(notes, "%sthe ", notes->size ? "; " : "");
    if (source->kind == KW_ENTRY_NONE) {
        kw_text_printf(notes, "variant ");
        kw_json_append_pairs(notes, c->choice->variant);
    } else {
        kw_text_printf(notes, "%s of %s", source->kind == KW_ENTRY_BUILD ? "build" : "winner", source->key);
    }
    kw_text_printf(notes, ": %s", why);
    return KW_OK;
}

static kw_status avoid(chooser *c, const char *why)
{
    json_array_append(c->avoided, c->choice->variant);
    return pass_over(c, why);
}

/* Passes the attempt over if it is refuted. `code_hash` may be "". */
static kw_status consult_refutations(chooser *c, const char *code_hash, bool *is_refuted, kw_error *err)
{
    const kw_wish *wish = c->wish;
    const kw_suspect suspect = {
        .key = &wish->key,
        .device = wish->device,
        .variant = c->choice->variant,
        .code_hash = code_hash,
        .is_judged_here = c->choice->origin == KW_ORIGIN_WINNER,
    };
    kw_outcome outcome = KW_OUTCOME_OK;
    kw_text reason = {0};
    kw_error why;

    *is_refuted = false;
    if (!c->has_refutations)
        return KW_OK;
    kw_store *store = kw_database_begin_read(wish->database);
    kw_status status = kw_refutations_find(store, &suspect, &outcome, &reason, &why);
    status = kw_database_end_read(wish->database, status, &why, err);
    if ((*is_refuted = outcome != KW_OUTCOME_OK))
        avoid(c, kw_text_string(&reason));
    kw_text_free(&reason);
    return status;
}

static kw_status check_borrowed(const kw_wish *wish, json_t *json, kw_error *err)
{
    const kw_shape largest = kw_shape_largest(wish->key.signature, &wish->key.shape);
    uint64_t most_bytes =
        wish->max_borrowed_workspace_bytes ? wish->max_borrowed_workspace_bytes : KW_BORROWED_WORKSPACE_BYTES;
    kw_plan *plan;

    KW_TRY(kw_plan_parse(json, wish->key.signature, &plan, err));
    kw_status status = kw_plan_fits(plan, largest.values, most_bytes, err);
    for (const kw_step *step = plan->steps; status == KW_OK && step < plan->steps + plan->step_count; step++)
        if (step->smem_bytes.op != KW_OP_CONSTANT &&
            kw_step_smem_bytes(step, largest.values) > wish->device->target.smem_bytes)
            status = kw_fail(err, KW_ERROR_INPUT, "in this bucket %s needs more shared memory than there is",
                             step->function);
    kw_plan_free(plan);
    return status;
}

/* Every way of choosing ends here. */
static kw_status offer(chooser *c, kw_error *err)
{
    const kw_wish *wish = c->wish;
    kw_choice *choice = c->choice;
    bool has_code = choice->cubin.code.size > 0, is_refuted;
    kw_error why;

    if (wish->forbid & choice->origin)
        return KW_OK;
    const kw_hash code = has_code && c->has_refutations ? kw_cubin_code_hash(&choice->cubin) : (kw_hash){0};
    KW_TRY(consult_refutations(c, code.hex, &is_refuted, err));
    if (is_refuted)
        return KW_OK;
    if (has_code && choice->is_other_key && check_borrowed(wish, choice->cubin.plan, &why) != KW_OK)
        return pass_over(c, why.message);
    if (wish->accept && wish->accept(wish->user, choice, &why) != KW_OK)
        return avoid(c, why.message);
    c->is_made = true;
    return KW_OK;
}

static kw_status offer_stored(chooser *c, kw_error *err)
{
    kw_database *database = c->wish->database;
    kw_choice *choice = c->choice;
    kw_error why, damage;

    choice->variant = json_incref(choice->source.variant);
    if (choice->source.is_damaged)
        return pass_over(c, "its record is damaged; run autotune for this shape again");
    kw_status status = kw_cubins_read(kw_database_begin_read(database), choice->source.cubin, &choice->cubin, &damage);
    if (kw_database_end_read(database, status, &damage, &why) == KW_ERROR_DATABASE)
        return kw_fail(err, status, "%s", why.message);
    return status == KW_OK ? offer(c, err) : pass_over(c, damage.message);
}

/* Leaves the reason in `failure` if the variant does not compile. */
static kw_status offer_compiled(chooser *c, kw_error *failure, kw_error *err)
{
    const kw_wish *wish = c->wish;
    kw_choice *choice = c->choice;
    bool is_refuted;

    choice->origin = KW_ORIGIN_COMPILED;
    if (kw_json_contains(c->avoided, choice->variant))
        return KW_OK;
    KW_TRY(consult_refutations(c, "", &is_refuted, err));
    if (is_refuted)
        return KW_OK;
    if (!wish->dry || c->has_refutations) {
        c->compiles++;
        kw_status status = wish->maker->compile(wish->maker, wish, choice->variant, &choice->cubin, failure);
        if (status != KW_OK && !wish->dry)
            return pass_over(c, failure->message);
    }
    return offer(c, err);
}

static kw_status offer_hint(chooser *c, kw_error *err)
{
    kw_maker *maker = c->wish->maker;
    kw_error ignored;

    if (maker->adapt(maker, c->wish, c->choice->source.variant, NULL, &c->choice->variant, NULL) != KW_OK)
        return KW_OK;
    return offer_compiled(c, &ignored, err);
}

static kw_status offer_own(chooser *c, kw_tier tier, kw_error *err)
{
    const kw_wish *wish = c->wish;
    kw_choice *choice = c->choice;
    kw_entry *source = &choice->source;
    bool is_current = kw_entry_is_current(source, wish);
    kw_carried carried;

    if (!is_current) {
        if (!wish->maker || !wish->maker->carry(wish->maker, wish, source, &carried))
            return KW_OK;
        choice->variant = carried.variant;
        choice->cubin = carried.cubin;
        source->is_unchecked = carried.is_unchecked;
    }
    choice->origin = tier == KW_TIER_WINNER && !source->is_unchecked ? KW_ORIGIN_WINNER : KW_ORIGIN_UNTIMED;
    return is_current ? offer_stored(c, err) : offer(c, err);
}

static kw_status offer_candidate(chooser *c, kw_tier tier, const kw_candidate *candidate, kw_error *err)
{
    const kw_wish *wish = c->wish;
    const kw_entry *entry = candidate->entry;

    clear_attempt(c->choice);
    c->choice->source = kw_entry_copy(entry);
    if (tier == KW_TIER_WINNER || tier == KW_TIER_UNTIMED)
        return offer_own(c, tier, err);
    if (tier == KW_TIER_HINT) /* compiling a forbidden winner again would bring it in by another door */
        return wish->forbid & KW_ORIGIN_WINNER && kw_entry_is_current(entry, wish) ? KW_OK : offer_hint(c, err);

    c->choice->origin = KW_ORIGIN_NEIGHBOUR;
    c->choice->is_other_key = true;
    c->choice->is_far = tier == KW_TIER_FAR;
    if (entry->kind != KW_ENTRY_SHIPPED && wish->forbid & KW_ORIGIN_NEIGHBOUR)
        return KW_OK;
    if (tier == KW_TIER_NEAR && !wish->maker->can_borrow(wish->maker, wish, entry->variant, &candidate->shape))
        return KW_OK;
    return kw_entry_is_current(entry, wish) ? offer_stored(c, err) : offer_hint(c, err);
}

static kw_status try_tier(chooser *c, kw_tier tier, const kw_entries *stored, kw_error *err)
{
    bool is_made_here = tier == KW_TIER_HINT || tier == KW_TIER_NEAR;
    kw_ranking ranking;

    if (c->is_made)
        return KW_OK;
    kw_status status = kw_rank(c->wish, tier, stored, is_made_here ? &c->wish->maker->shipped : NULL, &ranking, err);
    for (size_t i = 0; status == KW_OK && !c->is_made && i < ranking.count; i++)
        status = offer_candidate(c, tier, &ranking.items[i], err);
    free(ranking.items);
    return status;
}

/* The script's default; or, where that is refuted or does not load, the variants nearest to it. */
static kw_status try_default(chooser *c, kw_error *err)
{
    kw_maker *maker = c->wish->maker;
    int compiles_before = c->compiles;

    for (int i = 0; !c->is_made && i < MAX_STAND_INS && c->compiles - compiles_before < MAX_STAND_IN_COMPILES; i++) {
        size_t avoided = json_array_size(c->avoided);
        kw_error why;
        clear_attempt(c->choice);
        if (maker->adapt(maker, c->wish, NULL, c->avoided, &c->choice->variant, &why) != KW_OK) {
            c->failure = avoided == 0 ? why : c->failure;
            break;
        }
        KW_TRY(offer_compiled(c, &c->failure, err));
        if (json_array_size(c->avoided) == avoided)
            break;
    }
    return KW_OK;
}

static kw_status read_entries(chooser *c, kw_scope scope, kw_entries *out, kw_error *err)
{
    const kw_wish *wish = c->wish;
    kw_status status = KW_OK;
    kw_error why;

    kw_store *store = kw_database_begin_read(wish->database);
    if (scope == KW_SCOPE_KEY)
        status = kw_refutations_exist(store, &c->has_refutations, &why);
    if (status == KW_OK && !wish->ignores_stored)
        status = kw_entries_read(store, &wish->key, scope, out, &why);
    return kw_database_end_read(wish->database, status, &why, err);
}

static kw_status try_named(chooser *c, kw_error *err)
{
    const kw_wish *wish = c->wish;

    if (!wish->maker || wish->forbid & KW_ORIGIN_COMPILED)
        return kw_fail(err, KW_ERROR_INPUT,
                       "a named variant of %s must be compiled, which needs libkernwright, the "
                       "script's path, and KW_ORIGIN_COMPILED allowed",
                       wish->key.signature->name);
    KW_TRY(wish->maker->find_named(wish->maker, wish, &c->choice->variant, err));
    return offer_compiled(c, &c->failure, err);
}

static kw_status walk_tiers(chooser *c, kw_error *err)
{
    const kw_wish *wish = c->wish;
    bool can_compile = wish->maker && !(wish->forbid & KW_ORIGIN_COMPILED);

    KW_TRY(read_entries(c, KW_SCOPE_KEY, &c->own, err));
    if (wish->named)
        return try_named(c, err);
    KW_TRY(try_tier(c, KW_TIER_WINNER, &c->own, err));
    if (!(wish->forbid & KW_ORIGIN_UNTIMED))
        KW_TRY(try_tier(c, KW_TIER_UNTIMED, &c->own, err));
    if (can_compile)
        KW_TRY(try_tier(c, KW_TIER_HINT, &c->own, err));
    if (!c->is_made && !(wish->forbid & KW_ORIGIN_NEIGHBOUR))
        KW_TRY(read_entries(c, KW_SCOPE_SERIES, &c->series, err));
    if (can_compile) {
        KW_TRY(try_tier(c, KW_TIER_NEAR, &c->series, err));
        KW_TRY(try_default(c, err));
    }
    return try_tier(c, KW_TIER_FAR, &c->series, err);
}

static kw_status refuse(const chooser *c, kw_error *err)
{
    const kw_wish *wish = c->wish;
    const kw_text *notes = &c->choice->passed_over;
    kw_text key = {0};

    if (c->failure.status != KW_OK)
        return kw_fail(err, c->failure.status, "%s", c->failure.message);
    kw_shape_append(&key, wish->key.signature, &wish->key.shape, KW_FORM_KEY);
    if (wish->maker && !(wish->forbid & KW_ORIGIN_COMPILED)) {
        kw_error_set(err, KW_ERROR_NOT_FOUND, "no variant of %s can serve %s on %s; passed over %s",
                     wish->key.signature->name, kw_text_string(&key), wish->device->name, kw_text_string(notes));
    } else {
        const kw_store *store = kw_database_begin_read(wish->database);
        kw_error_set(err, KW_ERROR_NOT_FOUND,
                     "%s has no %s for %s %s on %s (revision %.8s); run autotune for this shape%s%s", store->path,
                     wish->forbid & KW_ORIGIN_UNTIMED ? "winner" : "winner or fallback", wish->key.signature->name,
                     kw_text_string(&key), wish->device->name, wish->key.revision, notes->size ? "; passed over " : "",
                     kw_text_string(notes));
        kw_database_end_read(wish->database, KW_OK, NULL, NULL);
    }
    kw_text_free(&key);
    return KW_ERROR_NOT_FOUND;
}

kw_status kw_choose(const kw_wish *wish, kw_choice *out, kw_error *err)
{
    chooser c = {.wish = wish, .choice = out, .avoided = json_array()};

    *out = (kw_choice){0};
    kw_status status = c.avoided ? walk_tiers(&c, err) : kw_fail_memory(err);
    if (status == KW_OK && !c.is_made)
        status = refuse(&c, err);
    out->has_failed_to_compile = c.failure.status != KW_OK && c.failure.status != KW_ERROR_INPUT;
    kw_entries_free(&c.own);
    kw_entries_free(&c.series);
    json_decref(c.avoided);
    return status;
}

static kw_status add_nearest(const kw_wish *wish, const kw_entries *entries, size_t most, json_t *variants,
                             kw_error *err)
{
    kw_ranking ranking;

    kw_status status = kw_rank(wish, KW_TIER_SEARCH, entries, NULL, &ranking, err);
    for (size_t i = 0; i < most && i < ranking.count; i++)
        json_array_append(variants, ranking.items[i].entry->variant);
    free(ranking.items);
    return status;
}

kw_status kw_choose_hints(const kw_wish *wish, size_t most_stored, size_t most_shipped, json_t *variants, kw_error *err)
{
    kw_entries stored = {0};
    kw_error why;

    kw_store *store = kw_database_begin_read(wish->database);
    kw_status status = kw_entries_list(store, wish->key.signature->name, &stored, &why);
    status = kw_database_end_read(wish->database, status, &why, err);
    if (status == KW_OK)
        status = add_nearest(wish, &stored, most_stored, variants, err);
    if (status == KW_OK)
        status = add_nearest(wish, &wish->maker->shipped, most_shipped, variants, err);
    kw_entries_free(&stored);
    return status;
}
