#include "runtime/jit/fallback.h"

#include "cache/shipped.h"
#include "core/path.h"
#include "generator/embedded.h"

#include <string.h>

kw_status kw_fallback_list_shipped(const char *kernel, json_t **out, kw_error *err)
{
    kw_status status = KW_OK;

    *out = json_array();
    for (const kw_embedded *file = kw_embedded_files; status == KW_OK && file < kw_embedded_files + kw_embedded_count;
         file++)
        if (kw_path_has_suffix(file->path, KW_SHIPPED_SUFFIX))
            status = kw_shipped_read(file->path, file->text, kernel, *out, err);
    if (status != KW_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

static bool is_shipped(const json_t *entry)
{
    return strcmp(kw_json_string(entry, "kind"), "shipped") == 0;
}

static bool is_stale(const kw_problem *problem, const json_t *entry)
{
    return strcmp(kw_json_string(entry, "revision"), problem->script->revision.hex) != 0;
}

/* An older revision may have spelt the key otherwise, or had other buckets. */
static bool is_for_key(const kw_problem *problem, const json_t *entry)
{
    const kw_signature *signature = problem->script->signature;
    kw_shape own = kw_shape_largest(signature, &problem->shape), other;

    if (kw_shape_parse(signature, kw_json_string(entry, "key"), KW_NEED_KEY, &other, NULL) != KW_OK)
        return false;
    other = kw_shape_largest(signature, &other);
    for (int i = 0; i < signature->dim_count; i++)
        if (signature->dims[i].kind != KW_DIM_FREE && own.values[i] != other.values[i])
            return false;
    return true;
}

/* Lower is better, and -1 is no use. The profile counts most, then the model of GPU, then the revision. */
static int rank_hint(const kw_problem *problem, const kw_device *device, const char *profile, const json_t *entry)
{
    const char *its_profile = kw_json_string(entry, "profile");
    bool has_profile = strcmp(its_profile, profile) == 0, is_here = kw_entry_is_from(entry, device);

    if ((!has_profile && strcmp(its_profile, KW_DEFAULT_PROFILE) != 0) ||
        !(is_shipped(entry) ? strcmp(kw_json_string(entry, "arch"), device->target.arch) == 0 : is_here) ||
        !is_for_key(problem, entry))
        return -1;
    return 8 * !has_profile + 4 * !is_here + 2 * is_stale(problem, entry) + is_shipped(entry);
}

/* Values that the script no longer has are dropped, and its own default for the rest fills the gaps. */
static kw_status adapt(const kw_problem *problem, const json_t *hint, json_t **out, kw_error *err)
{
    const kw_space *space = problem->script->space;
    json_t *kept = kw_space_complete(space, hint, NULL), *preferred;

    for (int i = 0; i < space->count; i++) {
        const char *name = space->parameters[i].name;
        if (!json_equal(json_object_get(kept, name), json_object_get(hint, name)))
            json_object_del(kept, name);
    }
    kw_status status = kw_problem_preferred(problem, kept, &preferred, err);
    if (status == KW_OK) {
        json_t *start = kw_space_complete(space, kept, preferred);
        status = kw_problem_nearest(problem, start, NULL, out, err);
        json_decref(start);
        json_decref(preferred);
    }
    json_decref(kept);
    return status;
}

static kw_status follow(const kw_problem *problem, const json_t *hint, json_t **out, kw_error *err)
{
    const json_t *hinted = json_object_get(hint, "variant");
    json_t *variant, *shipped = NULL;

    if (!hint || adapt(problem, hinted, &variant, NULL) != KW_OK)
        KW_TRY(kw_problem_nearest(problem, NULL, NULL, &variant, err));
    else if (is_shipped(hint))
        shipped = json_pack("{s:s, s:s, s:f, s:b, s:b}", "device", kw_json_string(hint, "device"), "profile",
                            kw_json_string(hint, "profile"), "median_us", kw_json_number(hint, "median_us"), "stale",
                            is_stale(problem, hint), "adapted", !json_equal(variant, hinted));
    *out = json_pack("{s:o, s:o*}", "variant", variant, "shipped", shipped);
    return *out ? KW_OK : kw_fail_memory(err);
}

kw_status kw_fallback_choose(kw_store *store, const kw_problem *problem, const kw_device *device, const char *profile,
                             json_t **out, kw_error *err)
{
    const kw_key key = kw_problem_key(problem);
    json_t *hints, *stored = NULL, *entry, *best = NULL;
    int best_rank = 0;
    size_t i;

    *out = NULL;
    KW_TRY(kw_fallback_list_shipped(key.signature->name, &hints, err));
    kw_status status = store ? kw_entries_read(store, &key, KW_SCOPE_ALL_REVISIONS, &stored, err) : KW_OK;
    json_array_extend(hints, stored);
    json_array_foreach (hints, i, entry) {
        int rank = rank_hint(problem, device, profile, entry);
        if (rank >= 0 && (!best || rank < best_rank)) {
            best = entry;
            best_rank = rank;
        }
    }
    if (status == KW_OK)
        status = follow(problem, best, out, err);
    json_decref(stored);
    json_decref(hints);
    return status;
}

kw_status kw_fallback_find(kw_store *store, const kw_unit *unit, kw_cubin *out, kw_error *err)
{
    kw_hash hash;

    *out = (kw_cubin){0};
    KW_TRY(kw_unit_identify(unit, &hash, err));
    return kw_cubins_read(store, hash.hex, out, err);
}

kw_status kw_fallback_compile(kw_store *store, const kw_problem *problem, const json_t *variant, kw_cubin *out,
                              kw_error *err)
{
    kw_unit unit;

    *out = (kw_cubin){0};
    kw_status status = kw_problem_generate(problem, variant, &unit, err);
    if (status == KW_OK && kw_fallback_find(store, &unit, out, NULL) != KW_OK)
        status = kw_unit_compile(&unit, out, err);
    kw_unit_free(&unit);
    return status;
}
