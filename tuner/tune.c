#include "tuner/tune.h"

#include "core/clock.h"
#include "runtime/jit/fallback.h"
#include "tuner/trials/finals.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FINALISTS = 8,
    FLOOR_SAMPLES = 5,
    DEFAULT_TRIALS = 400,
    TRIALS_A_SECOND = 25 /* what 16 cores can compile; it sizes a search that has only a budget */
};

#define DEFAULT_BUDGET_SECONDS 50.0
#define FINALS_SHARE 0.3 /* of a budget, up to FINALS_SECONDS */
#define FINALS_SECONDS 5.0

kw_status kw_duration_parse(const char *text, const char *what, double *seconds, kw_error *err)
{
    static const char *const units[] = {"", "s", "ms", "m", "min", "h"};
    static const double scales[] = {1, 1, 1e-3, 60, 60, 3600};
    char *end;

    *seconds = strtod(text, &end);
    int unit = kw_names_find(end + strspn(end, " "), units, KW_COUNT(units));
    if (unit < 0 || !(*seconds > 0 && *seconds < 1e9))
        return kw_fail(err, KW_ERROR_INPUT, "%s is \"%.64s\"; give a time above zero, such as 30s, 5m or 1h", what,
                       text);
    *seconds *= scales[unit];
    return KW_OK;
}

/* The stored variant's parameters are sorted by name; people read them in the script's order. */
static json_t *in_declared_order(const kw_job *job, const json_t *row)
{
    return kw_space_complete(job->problem.script->space, json_object_get(row, "variant"), NULL);
}

static kw_status describe_winner(kw_session *session, const kw_job *job, const json_t *entry, json_t **out,
                                 kw_error *err)
{
    double bytes = kw_json_number(entry, "bytes");
    json_t *finalists, *row;
    size_t i;

    KW_TRY(kw_run_read_finalists(session->store, kw_json_integer(entry, "run"), &finalists, err));
    json_array_foreach (finalists, i, row) {
        json_t *shown = json_pack("{s:o, s:O*}", "variant", in_declared_order(job, row), "resources",
                                  json_object_get(row, "resources"));
        kw_timing_describe(shown, kw_json_number(row, "median_ns"), kw_json_number(row, "spread_ns"), bytes);
        json_array_set_new(finalists, i, shown);
    }
    *out = json_pack("{s:s, s:s, s:s, s:s, s:s, s:o, s:O*, s:b, s:o}", "kernel", kw_json_string(entry, "kernel"), "key",
                     kw_json_string(entry, "key"), "device", session->device.name, "profile",
                     kw_json_string(entry, "profile"), "timing", kw_json_string(entry, "timing"), "variant",
                     in_declared_order(job, entry), "resources", json_object_get(entry, "resources"), "from_database",
                     true, "finalists", finalists);
    kw_timing_describe(*out, kw_json_number(entry, "median_ns"), kw_json_number(entry, "spread_ns"), bytes);
    return *out ? KW_OK : kw_fail_memory(err);
}

static kw_status read_entry(kw_session *session, const kw_job *job, const char *profile, json_t **entry, kw_error *err)
{
    const kw_key key = kw_problem_key(&job->problem);
    return kw_entries_read_winner(session->store, &key, &session->device, profile, entry, err);
}

kw_status kw_tune_read_winner(kw_session *session, const kw_job *job, json_t **out, kw_error *err)
{
    json_t *entry;

    *out = NULL;
    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    kw_status status = entry ? describe_winner(session, job, entry, out, err) : KW_OK;
    json_decref(entry);
    return status;
}

/* Whether the winner's cubin is whole, or could be made so: the same source gives the same code. */
static bool mend(kw_session *session, const kw_job *job, const json_t *entry)
{
    const char *hash = kw_json_string(entry, "cubin");
    kw_cubin cubin;
    kw_error why;

    bool whole = kw_cubins_read(session->store, hash, &cubin, &why) == KW_OK;
    if (!whole) {
        kw_session_tell(session, KW_NEWS_WARNING, "the winner's cubin is damaged; compiling it again");
        json_t *variant = in_declared_order(job, entry);
        whole = kw_fallback_compile(session->store, &job->problem, variant, &cubin, NULL) == KW_OK &&
                strcmp(cubin.hash.hex, hash) == 0 && kw_cubins_write(session->store, &cubin, NULL) == KW_OK;
        json_decref(variant);
    }
    kw_cubin_free(&cubin);
    return whole;
}

/* Another timing mode, or other given values, is another question. Generated inputs never displace given ones unasked.
 */
static bool answers(kw_session *session, const kw_job *job, const json_t *entry)
{
    kw_text inputs = {0};

    kw_job_append_inputs(&inputs, job);
    bool same = strcmp(kw_json_string(entry, "timing"), kw_job_timing(job)) == 0 &&
                (!kw_job_has_given(job) || strcmp(kw_json_string(entry, "inputs"), kw_text_string(&inputs)) == 0);
    kw_text_free(&inputs);
    return same && mend(session, job, entry);
}

static void add_once(json_t *variants, json_t *variant)
{
    const json_t *known;
    size_t i;

    json_array_foreach (variants, i, known)
        if (json_equal(known, variant))
            return;
    json_array_append(variants, variant);
}

/* The incumbent, if it took part, is first. It stays unless the fastest beats it by more than noise. */
static const kw_trial *pick_winner(const kw_finals *finals, bool has_incumbent)
{
    const kw_trial *best = NULL,
                   *incumbent = has_incumbent && finals->trials[0].outcome == KW_OUTCOME_OK ? finals->trials : NULL;

    for (const kw_trial *trial = finals->trials; trial < finals->trials + finals->count; trial++)
        if (trial->outcome == KW_OUTCOME_OK && (!best || trial->median_ns < best->median_ns))
            best = trial;
    if (best && incumbent && incumbent->median_ns - best->median_ns <= kw_trial_margin_ns(incumbent, best))
        return incumbent;
    return best;
}

static void report_failures(kw_runner *runner, const kw_finals *finals, kw_findings *findings)
{
    for (const kw_trial *trial = finals->trials; trial < finals->trials + finals->count; trial++) {
        kw_text name = {0};
        if (trial->outcome == KW_OUTCOME_OK)
            continue;
        kw_json_append_pairs(&name, trial->variant);
        kw_session_tell(runner->session, KW_NEWS_WARNING, "the finalist %s failed (%s): %s", kw_text_string(&name),
                        kw_outcome_names[trial->outcome], kw_text_string(&trial->message));
        kw_findings_reject(findings, trial->variant, trial->outcome, kw_text_string(&trial->message));
        kw_text_free(&name);
    }
}

/* Compares the fastest few. If the thorough checks fail them all, the next few get their turn. */
static kw_status hold_finals(kw_runner *runner, kw_findings *findings, bool *decided, kw_error *err)
{
    json_t *incumbent = runner->incumbent;
    kw_status status;

    do {
        json_t *variants = json_array();
        kw_finals finals;
        if (incumbent)
            json_array_append(variants, incumbent);
        for (size_t i = 0; i < FINALISTS && i < json_array_size(findings->timed); i++)
            add_once(variants, json_object_get(json_array_get(findings->timed, i), "variant"));
        if (findings->trials == 0) { /* the budget ran out before the first trial */
            add_once(variants, findings->fallback);
            add_once(variants, runner->default_variant);
        }

        kw_session_tell(runner->session, KW_NEWS_PROGRESS, "checking and timing %zu finalists",
                        json_array_size(variants));
        if ((status = kw_finals_run(runner, variants, true, &finals, err)) == KW_OK) {
            const kw_trial *winner = pick_winner(&finals, incumbent != NULL);
            report_failures(runner, &finals, findings);
            *decided = winner != NULL;
            if (winner)
                status = kw_run_finish(runner->session->store, &runner->run, winner, err);
        }
        kw_finals_free(&finals);
        json_decref(variants);
        incumbent = NULL;
    } while (status == KW_OK && !*decided && json_array_size(findings->timed) > 0);
    return status;
}

/* For the report. The winner is stored already, so a probe that fails costs nothing but this figure. */
static kw_status record_floors(kw_runner *runner, kw_error *err)
{
    json_t *empty = json_array(), *probe = json_array();
    double empty_ns, probe_ns, spread_ns;
    kw_error why;

    bool timed = kw_runner_time_floor(runner, "empty", FLOOR_SAMPLES, empty, &why) == KW_OK &&
                 kw_runner_time_floor(runner, "probe", FLOOR_SAMPLES, probe, &why) == KW_OK;
    if (!timed)
        kw_session_tell(runner->session, KW_NEWS_WARNING,
                        "the winner is stored, but a report will have no floor for it: %s", why.message);
    kw_samples_summarize(empty, &empty_ns, &spread_ns);
    kw_samples_summarize(probe, &probe_ns, &spread_ns);
    json_decref(empty);
    json_decref(probe);
    return timed ? kw_run_set_floors(runner->session->store, &runner->run, empty_ns, probe_ns, err) : KW_OK;
}

static kw_effort fill_in(kw_effort effort)
{
    if (effort.max_trials > 0)
        return effort;
    if (effort.strategy == KW_STRATEGY_EXHAUSTIVE) {
        effort.max_trials = KW_MAX_TRIALS;
    } else if (effort.budget_seconds > 0) {
        effort.max_trials = (int)fmin(KW_MAX_TRIALS, ceil(effort.budget_seconds * TRIALS_A_SECOND));
    } else {
        effort.max_trials = DEFAULT_TRIALS;
        effort.budget_seconds = DEFAULT_BUDGET_SECONDS;
    }
    return effort;
}

static json_t *describe_search(const kw_runner *runner, const kw_findings *findings, double seconds)
{
    const kw_text *failure = &findings->first_failure;
    json_t *outcomes = json_object();

    for (int i = 0; i < KW_OUTCOME_COUNT; i++)
        json_object_set_new(outcomes, kw_outcome_names[i], json_integer(findings->outcomes[i]));
    return json_pack("{s:b, s:i, s:i, s:o, s:f, s:O, s:o*}", "from_database", false, "trials", findings->trials,
                     "resumed", findings->resumed, "outcomes", outcomes, "seconds", seconds, "unchecked",
                     runner->unchecked, "first_failure",
                     failure->size > 0 ? kw_json_text(kw_text_string(failure)) : NULL);
}

static kw_status search(kw_session *session, const kw_job *job, kw_effort effort, json_t *incumbent, json_t **out,
                        kw_error *err)
{
    double started = kw_clock_seconds(), budget = effort.budget_seconds;
    double deadline = budget > 0 ? started + budget - fmin(FINALS_SHARE * budget, FINALS_SECONDS) : INFINITY;
    json_t *settings =
        json_pack("{s:s, s:I, s:i, s:f, s:s}", "strategy", kw_strategy_name(effort.strategy), "seed",
                  (json_int_t)effort.seed, "trials", effort.max_trials, "budget_s", budget, "release", KW_VERSION);
    kw_findings findings = {0};
    bool decided = false;
    kw_runner runner;

    kw_status status = kw_runner_open(session, job, "tune", settings, &runner, err);
    runner.incumbent = incumbent;
    runner.deadline = budget > 0 ? started + budget : INFINITY;
    if (status == KW_OK)
        status = kw_first_round_run(&runner, &effort, deadline, &findings, err);
    if (status == KW_OK)
        status = hold_finals(&runner, &findings, &decided, err);
    if (status == KW_OK && decided)
        status = record_floors(&runner, err);
    if (status == KW_OK && !decided && (status = kw_run_finish(session->store, &runner.run, NULL, err)) == KW_OK)
        status = kw_fail(err, KW_ERROR_CUDA, "no variant of %s passed in %d trials%s; the first to fail was %s",
                         job->problem.script->signature->name, findings.trials,
                         incumbent ? ", nor did the stored winner" : "", kw_text_string(&findings.first_failure));
    if (status == KW_OK && (status = kw_tune_read_winner(session, job, out, err)) == KW_OK)
        json_object_update_new(*out, describe_search(&runner, &findings, kw_clock_seconds() - started));
    kw_findings_free(&findings);
    kw_runner_close(&runner);
    return status;
}

kw_status kw_tune(kw_session *session, const kw_job *job, const kw_effort *effort, json_t **out, kw_error *err)
{
    const kw_key key = kw_problem_key(&job->problem);
    json_t *entry;
    kw_status status;

    *out = NULL;
    if (!session->has_gpu)
        return kw_session_need_worker(session, err);
    KW_TRY(read_entry(session, job, job->profile, &entry, err));
    if (entry && !effort->force && answers(session, job, entry)) {
        status = session->store->writable ? kw_keys_make_latest(session->store, &key, err) : KW_OK;
        if (status == KW_OK)
            status = describe_winner(session, job, entry, out, err);
    } else {
        json_t *incumbent = entry ? in_declared_order(job, entry) : NULL;
        kw_text name = {0};
        kw_shape_append(&name, key.signature, &key.shape, KW_FORM_SHAPE);
        kw_session_tell(session, KW_NEWS_NOTE, "tuning %s %s on %s", key.signature->name, kw_text_string(&name),
                        session->device.name);
        status = search(session, job, fill_in(*effort), incumbent, out, err);
        kw_text_free(&name);
        json_decref(incumbent);
    }
    json_decref(entry);
    return status;
}

kw_status kw_tune_need_winner(kw_session *session, const kw_job *job, const kw_effort *effort, json_t **variant,
                              kw_error *err)
{
    json_t *found;

    *variant = NULL;
    KW_TRY(read_entry(session, job, job->profile, &found, err));
    if (!found)
        KW_TRY(read_entry(session, job, KW_DEFAULT_PROFILE, &found, err));
    if (!found)
        KW_TRY(kw_tune(session, job, effort, &found, err));
    *variant = in_declared_order(job, found);
    json_decref(found);
    return *variant ? KW_OK : kw_fail_memory(err);
}
