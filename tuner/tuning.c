#include "tuner/tuning.h"

#include "tuner/trials/statistics.h"

#include <stdlib.h>

static void free_finalist(kw_finalist *finalist)
{
    json_decref(finalist->variant);
    json_decref(finalist->resources);
}

void kw_tuning_free(kw_tuning *tuning)
{
    free_finalist(&tuning->winner);
    for (size_t i = 0; i < tuning->finalist_count; i++)
        free_finalist(&tuning->finalists[i]);
    free(tuning->finalists);
    kw_text_free(&tuning->key);
    kw_text_free(&tuning->tally.first_failure);
    json_decref(tuning->unchecked);
    *tuning = (kw_tuning){0};
}

static json_t *finalists_to_json(const kw_tuning *tuning)
{
    json_t *all = json_array();

    for (size_t i = 0; i < tuning->finalist_count; i++) {
        const kw_finalist *finalist = &tuning->finalists[i];
        json_t *json = json_pack("{s:O, s:O*}", "variant", finalist->variant, "resources", finalist->resources);
        kw_timing_describe(json, finalist->median_ns, finalist->spread_ns, tuning->bytes);
        json_array_append_new(all, json);
    }
    return all;
}

static json_t *spending_to_json(const kw_spending *spent)
{
    return json_pack("{s:f, s:f, s:f, s:I, s:f}", "compiling_seconds", spent->compiling_seconds, "checking_seconds",
                     spent->checking_seconds, "timing_seconds", spent->timing_seconds, "compiles",
                     (json_int_t)spent->compiles, "compile_core_seconds", spent->compile_core_seconds);
}

static json_t *search_to_json(const kw_tuning *tuning)
{
    const kw_tally *tally = &tuning->tally;
    json_t *failure = tally->first_failure.size > 0 ? kw_json_text(tally->first_failure.data) : NULL;
    json_t *outcomes = json_object();

    for (int i = 0; i < KW_OUTCOME_COUNT; i++)
        json_object_set_new(outcomes, kw_outcome_names[i], json_integer(tally->outcomes[i]));
    return json_pack("{s:i, s:i, s:o, s:b, s:f, s:o, s:O, s:o*}", "trials", tally->trials, "resumed", tally->resumed,
                     "outcomes", outcomes, "settled", tally->settled, "seconds", tuning->seconds, "spent",
                     spending_to_json(&tuning->spending), "unchecked", tuning->unchecked, "first_failure", failure);
}

json_t *kw_tuning_to_json(const kw_session *session, const kw_job *job, const kw_tuning *tuning)
{
    const kw_finalist *winner = &tuning->winner;
    json_t *json =
        json_pack("{s:s, s:s, s:s, s:s, s:s, s:O, s:O*, s:b, s:o}", "kernel", job->problem.script->signature->name,
                  "key", kw_text_string(&tuning->key), "device", session->device.name, "profile", job->profile,
                  "timing", tuning->timing, "variant", winner->variant, "resources", winner->resources, "from_database",
                  !tuning->searched, "finalists", finalists_to_json(tuning));

    kw_timing_describe(json, winner->median_ns, winner->spread_ns, tuning->bytes);
    if (tuning->searched)
        json_object_update_new(json, search_to_json(tuning));
    return json;
}
