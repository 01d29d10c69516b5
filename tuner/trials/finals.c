#include "tuner/trials/finals.h"

#include "core/clock.h"
#include "tuner/trials/checks.h"

#include <stdlib.h>

enum {
    ROUNDS = 7,
    FEWEST_ROUNDS = 3,
    SAMPLES_A_ROUND = 3
};

_Static_assert((int)KW_MAX_SAMPLES >= ROUNDS * SAMPLES_A_ROUND, "every round's samples are kept");

void kw_finals_free(kw_trials *finals)
{
    for (size_t i = 0; i < finals->count; i++)
        kw_trial_free(&finals->items[i]);
    free(finals->items);
    *finals = (kw_trials){0};
}

static kw_status compile(kw_runner *runner, const json_t *variants, kw_trials *finals, kw_error *err)
{
    for (size_t i = 0; i < json_array_size(variants); i++)
        KW_TRY(kw_runner_submit(runner, json_array_get(variants, i), err));
    while (finals->count < json_array_size(variants)) {
        kw_trial *trial = &finals->items[finals->count++];
        kw_runner_take(runner, trial);
        KW_TRY(kw_runner_record_if_failed(runner, trial, err));
    }
    return KW_OK;
}

static kw_status time_in_turn(kw_runner *runner, kw_trials *finals, kw_samples *samples, kw_error *err)
{
    kw_reply reply;

    for (int round = 0; round < ROUNDS && (round < FEWEST_ROUNDS || kw_clock_seconds() < runner->deadline); round++) {
        for (size_t turn = 0; turn < finals->count; turn++) {
            size_t i = round % 2 ? finals->count - 1 - turn : turn; /* nobody always goes first */
            kw_trial *trial = &finals->items[i];
            if (trial->outcome != KW_OUTCOME_OK)
                continue;
            KW_TRY(kw_runner_visit(runner, trial, (kw_visit){.samples = SAMPLES_A_ROUND}, &reply, err));
            kw_samples_add_all(&samples[i], &reply.samples);
            KW_TRY(kw_runner_record_if_failed(runner, trial, err));
        }
    }
    return KW_OK;
}

static kw_status run(kw_runner *runner, const json_t *variants, bool thorough, kw_trials *finals, kw_samples *samples,
                     kw_error *err)
{
    KW_TRY(compile(runner, variants, finals, err));
    KW_TRY(kw_checks_run(runner, finals, thorough, err));
    KW_TRY(time_in_turn(runner, finals, samples, err));
    for (size_t i = 0; i < finals->count; i++) {
        kw_trial *trial = &finals->items[i];
        kw_trial_set_time(trial, &samples[i]);
        if (trial->outcome == KW_OUTCOME_OK)
            KW_TRY(kw_runner_record(runner, "final", trial, err));
    }
    return KW_OK;
}

kw_status kw_finals_run(kw_runner *runner, const json_t *variants, bool thorough, kw_trials *out, kw_error *err)
{
    size_t count = json_array_size(variants);

    *out = (kw_trials){0};
    if (count > KW_MAX_FINALISTS)
        return kw_fail(err, KW_ERROR_INPUT, "at most %d variants can be compared at once", KW_MAX_FINALISTS);
    out->items = calloc(count + 1, sizeof *out->items);
    kw_samples *samples = calloc(count + 1, sizeof *samples);
    kw_status status = out->items && samples ? run(runner, variants, thorough, out, samples, err) : kw_fail_memory(err);
    free(samples);
    return status;
}
