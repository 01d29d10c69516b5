#include "tuner/stored_winner.h"

#include "cache/refutations.h"
#include "runtime/jit/maker.h"
#include "tuner/trials/checks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A stored variant's parameters are sorted by name; people read them in the script's order. */
static json_t *in_declared_order(const kw_job *job, const json_t *variant)
{
    return kw_space_complete(job->problem.script->space, variant, NULL);
}

/* A refuted winner reads as absent. Only a database from format 1, or a rival tuner, leaves one in place. */
static kw_status read_entry(kw_session *session, const kw_job *job, const char *profile, kw_entry *entry, kw_error *err)
{
    const kw_key key = kw_problem_key(&job->problem);
    kw_outcome outcome;
    kw_text why = {0};

    KW_TRY(kw_entries_read_winner(session->store, &key, &session->device, profile, entry, err));
    if (entry->kind == KW_ENTRY_NONE)
        return KW_OK;
    const kw_suspect suspect = {&key, &session->device, entry->variant, entry->code_hash, .is_judged_here = true};
    kw_status status = kw_refutations_find(session->store, &suspect, &outcome, &why, err);
    if (status != KW_OK || outcome != KW_OUTCOME_OK)
        kw_entry_free(entry);
    kw_text_free(&why);
    return status;
}

static kw_status read_finalists(kw_session *session, const kw_job *job, int64_t run, kw_tuning *out, kw_error *err)
{
    json_t *rows;

    KW_TRY(kw_run_read_finalists(session->store, run, &rows, err));
    out->finalists = calloc(json_array_size(rows) + 1, sizeof *out->finalists);
    for (; out->finalists && out->finalist_count < json_array_size(rows); out->finalist_count++) {
        const json_t *row = json_array_get(rows, out->finalist_count);
        out->finalists[out->finalist_count] = (kw_finalist){
            in_declared_order(job, json_object_get(row, "variant")), json_incref(json_object_get(row, "resources")),
            kw_json_number(row, "median_ns"), kw_json_number(row, "spread_ns")};
    }
    json_decref(rows);
    return out->finalists ? KW_OK : kw_fail_memory(err);
}

kw_status kw_stored_winner_read(kw_session *session, const kw_job *job, kw_tuning *out, kw_error *err)
{
    kw_entry entry;

    *out = (kw_tuning){0};
    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    if (entry.kind == KW_ENTRY_NONE)
        return KW_OK;
    out->winner = (kw_finalist){in_declared_order(job, entry.variant), json_incref(entry.resources), entry.median_ns,
                                entry.spread_ns};
    out->bytes = entry.bytes;
    kw_text_printf(&out->key, "%s", entry.key);
    snprintf(out->timing, sizeof out->timing, "%s", entry.timing);
    kw_status status = read_finalists(session, job, entry.run, out, err);
    kw_entry_free(&entry);
    return status;
}

kw_status kw_stored_winner_variant(kw_session *session, const kw_job *job, const char *profile, json_t **variant,
                                   kw_error *err)
{
    kw_entry entry;

    *variant = NULL;
    KW_TRY(read_entry(session, job, profile, &entry, err));
    if (entry.kind != KW_ENTRY_NONE)
        *variant = in_declared_order(job, entry.variant);
    kw_entry_free(&entry);
    return KW_OK;
}

/* Whether the winner's cubin is whole, or could be made so: the same source gives the same code. */
static bool read_or_mend(kw_session *session, const kw_job *job, const kw_entry *entry, kw_trial *out)
{
    *out = (kw_trial){.variant = in_declared_order(job, entry->variant)};
    if (kw_cubins_read(session->store, entry->cubin, &out->cubin, NULL) == KW_OK)
        return true;
    kw_session_tell(session, KW_NEWS_WARNING, "the winner's cubin is damaged; compiling it again");
    return kw_compile_variant(session->store, &job->problem, out->variant, &out->cubin, NULL) == KW_OK &&
           strcmp(out->cubin.hash.hex, entry->cubin) == 0 &&
           kw_cubins_write(session->store, &out->cubin, NULL) == KW_OK;
}

/* Makes every check that a finalist gets, and times nothing. */
static kw_status check_again(kw_session *session, const kw_job *job, const kw_entry *entry, kw_trial *winner,
                             kw_error *err)
{
    kw_runner runner;

    kw_session_tell(session, KW_NEWS_NOTE, "checking the winner of %s %s again, since the checks %s changed",
                    entry->kernel, entry->key, job->caller ? "may have" : "have");
    kw_status status = kw_runner_open(session, job, "check", json_pack("{s:s}", "release", KW_VERSION), &runner, err);
    runner.incumbent = winner->variant;
    if (status == KW_OK)
        status = kw_checks_run(&runner, &(kw_trials){1, winner}, true, err);
    if (status == KW_OK && winner->outcome == KW_OUTCOME_OK)
        status = kw_entries_confirm(session->store, entry, runner.checks.hex, err);
    if (status == KW_OK)
        status = kw_run_finish(session->store, &runner.run, NULL, err);
    kw_runner_close(&runner);
    return status;
}

/* Another timing mode, or other given values, is another question. Generated inputs displace given ones only if forced.
 */
static bool is_same_question(const kw_job *job, const kw_entry *entry)
{
    kw_text inputs = {0};

    kw_job_append_inputs(&inputs, job);
    bool same = strcmp(entry->timing, kw_job_timing(job)) == 0 &&
                (!kw_job_has_given(job) || strcmp(entry->inputs, kw_text_string(&inputs)) == 0);
    kw_text_free(&inputs);
    return same;
}

kw_status kw_stored_winner_answers(kw_session *session, const kw_job *job, bool *answers, kw_error *err)
{
    kw_status status = KW_OK;
    kw_trial winner = {0};
    kw_entry entry;

    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    *answers = entry.kind != KW_ENTRY_NONE && (session->options.is_guest || is_same_question(job, &entry)) &&
               read_or_mend(session, job, &entry, &winner);
    if (*answers && (entry.is_unchecked || job->caller)) {
        status = check_again(session, job, &entry, &winner, err);
        *answers = status == KW_OK && winner.outcome == KW_OUTCOME_OK;
    }
    kw_trial_free(&winner);
    kw_entry_free(&entry);
    return status;
}
