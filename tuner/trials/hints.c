#include "tuner/trials/hints.h"

#include "runtime/jit/fallback.h"

enum {
    NEIGHBOUR_HINTS = 6,
    SHIPPED_HINTS = 3
};

kw_status kw_hints_fallback(const kw_session *session, const kw_job *job, json_t **variant, kw_error *err)
{
    json_t *chosen;

    KW_TRY(kw_fallback_choose(NULL, &job->problem, &session->device, job->profile, &chosen, err));
    *variant = json_incref(json_object_get(chosen, "variant"));
    json_decref(chosen);
    return KW_OK;
}

/* Winners of any revision, profile or device, for this key first and then for the nearest. Takes over `entries`. */
static void add_nearest(const kw_session *session, const kw_job *job, json_t *entries, int most, json_t *variants)
{
    const kw_signature *signature = job->problem.script->signature;
    const kw_shape own = kw_shape_largest(signature, &job->problem.shape);
    json_t *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        kw_shape other;
        if (json_object_get(entry, "device") &&
            kw_shape_parse(signature, kw_json_string(entry, "key"), KW_NEED_KEY, &other, NULL) == KW_OK)
            json_object_set_new(
                entry, "distance",
                json_real(kw_shape_distance(signature, &own, &other) + !kw_entry_is_from(entry, &session->device)));
    }
    for (int taken = 0; taken < most; taken++) {
        json_t *nearest = NULL;
        json_array_foreach (entries, i, entry)
            if (json_object_get(entry, "distance") &&
                (!nearest || kw_json_number(entry, "distance") < kw_json_number(nearest, "distance")))
                nearest = entry;
        if (!nearest)
            break;
        json_array_append(variants, json_object_get(nearest, "variant"));
        json_object_del(nearest, "distance");
    }
    json_decref(entries);
}

kw_status kw_hints_nearest_winners(const kw_session *session, const kw_job *job, json_t *variants, kw_error *err)
{
    const char *kernel = job->problem.script->signature->name;
    json_t *entries;

    KW_TRY(kw_entries_list(session->store, kernel, &entries, err));
    add_nearest(session, job, entries, NEIGHBOUR_HINTS, variants);
    KW_TRY(kw_fallback_list_shipped(kernel, &entries, err));
    add_nearest(session, job, entries, SHIPPED_HINTS, variants);
    return KW_OK;
}
