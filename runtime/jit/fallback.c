#include "runtime/jit/fallback.h"

#include <string.h>

kw_status kw_fallback_variant(kw_store *store, const kw_problem *problem, const kw_device *device, json_t **out,
                              kw_error *err)
{
    const kw_key key = kw_problem_key(problem);
    json_t *entries, *entry, *hint = NULL;
    size_t i;

    *out = NULL;
    KW_TRY(kw_entries_read(store, &key, KW_SCOPE_ALL_REVISIONS, &entries, err));
    json_array_foreach (entries, i, entry)
        if (!hint && kw_entry_is_winner_on(entry, device) &&
            strcmp(kw_json_string(entry, "profile"), KW_DEFAULT_PROFILE) == 0)
            hint = json_object_get(entry, "variant");
    kw_status status = kw_problem_nearest(problem, hint, NULL, out, err);
    json_decref(entries);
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
