#include "tuner/tune.h"

#include "core/clock.h"
#include "runtime/jit/maker.h"
#include "tuner/trials/finals.h"
#include "tuner/trials/preparation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    FINALISTS = 8,
    FEWEST_FINALISTS = 3,
    TRIALS_A_FINALIST = 8,
    FLOOR_SAMPLES = 5,
    DEFAULT_TRIALS = 400,
    TRIALS_A_SECOND = 25 /* what 16 cores can compile; it sizes a search that has only a budget */
};

#define DEFAULT_BUDGET_SECONDS 50.0
#define FINALS_SHARE 0.3 /* of a budget, up to FINALS_SECONDS */
#define FINALS_SECONDS 5.0
#define TIE_RATIO 1.01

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

static void add_once(json_t *variants, json_t *variant)
{
    if (!kw_json_contains(variants, variant))
        json_array_append(variants, variant);
}

/* The incumbent, if it took part, is first. It stays unless the fastest beats it by more than noise. */
static const kw_trial *pick_winner(const kw_trials *finals, bool has_incumbent)
{
    const kw_trial *best = NULL,
                   *incumbent = has_incumbent && finals->items[0].outcome == KW_OUTCOME_OK ? finals->items : NULL;

    for (const kw_trial *trial = finals->items; trial < finals->items + finals->count; trial++)
        if (trial->outcome == KW_OUTCOME_OK && (!best || trial->median_ns < best->median_ns))
            best = trial;
    if (best && incumbent && incumbent->median_ns - best->median_ns <= kw_trial_margin_ns(incumbent, best))
        return incumbent;
    return best;
}

/* A short search cannot tell a gain of 1% from luck, and other keys share the default's code, which spares compiles. */
static const kw_trial *break_tie(const kw_runner *runner, const kw_trials *finals, const kw_trial *winner)
{
    for (const kw_trial *trial = finals->items; trial < finals->items + finals->count; trial++)
        if (trial->outcome == KW_OUTCOME_OK && json_equal(trial->variant, runner->default_variant) &&
            trial->median_ns <= TIE_RATIO * winner->median_ns)
            return trial;
    return winner;
}

static void add_default_if_tied(const kw_runner *runner, const kw_findings *findings, json_t *variants)
{
    for (const kw_passed *passed = findings->passed; passed < findings->passed + findings->passed_count; passed++)
        if (json_equal(passed->variant, runner->default_variant) &&
            passed->median_ns <= TIE_RATIO * TIE_RATIO * kw_findings_best_ns(findings))
            add_once(variants, passed->variant);
}

static kw_status store_winner(kw_runner *runner, const kw_trial *winner, kw_error *err)
{
    KW_TRY(kw_run_finish(runner->session->store, &runner->run, winner, err));
    if (runner->run.dropped_winners > 0)
        kw_session_tell(runner->session, KW_NEWS_WARNING,
                        "removed %d winner(s) of other keys, whose code failed here; tune those keys again",
                        runner->run.dropped_winners);
    return KW_OK;
}

static void report_failures(kw_runner *runner, const kw_trials *finals, kw_findings *findings)
{
    for (const kw_trial *trial = finals->items; trial < finals->items + finals->count; trial++) {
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

/* A finalist's checks cost as much as a dozen trials, so a budget that allowed few trials has few finalists. */
static size_t count_finalists(const kw_effort *effort, const kw_findings *findings)
{
    if (!effort->saves_time || effort->may_settle)
        return FINALISTS;
    return (size_t)fmin(fmax(FEWEST_FINALISTS, (double)findings->tally.trials / TRIALS_A_FINALIST), FINALISTS);
}

/* Compares the fastest few. If the thorough checks fail them all, the next few get their turn. */
static kw_status hold_finals(kw_runner *runner, kw_findings *findings, size_t count, bool *decided, kw_error *err)
{
    json_t *incumbent = runner->incumbent;
    bool favours_default = count == FEWEST_FINALISTS && !incumbent;
    kw_status status;

    do {
        json_t *variants = json_array();
        kw_trials finals;
        kw_findings_sort(findings);
        if (incumbent)
            json_array_append(variants, incumbent);
        for (size_t i = 0; i < count && i < findings->passed_count; i++)
            add_once(variants, findings->passed[i].variant);
        if (favours_default)
            add_default_if_tied(runner, findings, variants);
        if (findings->tally.trials == 0) { /* the budget ran out before the first trial */
            add_once(variants, findings->fallback);
            add_once(variants, runner->default_variant);
        }

        kw_session_tell(runner->session, KW_NEWS_PROGRESS, "checking and timing %zu finalists",
                        json_array_size(variants));
        if ((status = kw_finals_run(runner, variants, true, &finals, err)) == KW_OK) {
            const kw_trial *winner = pick_winner(&finals, incumbent != NULL);
            if (winner && favours_default)
                winner = break_tie(runner, &finals, winner);
            report_failures(runner, &finals, findings);
            *decided = winner != NULL;
            if (winner)
                status = store_winner(runner, winner, err);
        }
        kw_finals_free(&finals);
        json_decref(variants);
        incumbent = NULL;
    } while (status == KW_OK && !*decided && findings->passed_count > 0);
    return status;
}

/* For the report. The winner is stored already, so a probe that fails costs nothing but this figure. */
static kw_status record_floors(kw_runner *runner, kw_error *err)
{
    kw_samples empty = {0}, probe = {0};
    kw_error why;

    if (kw_runner_time_floor(runner, KW_FLOOR_EMPTY, FLOOR_SAMPLES, &empty, &why) == KW_OK &&
        kw_runner_time_floor(runner, KW_FLOOR_PROBE, FLOOR_SAMPLES, &probe, &why) == KW_OK)
        return kw_run_set_floors(runner->session->store, &runner->run, kw_samples_median(&empty),
                                 kw_samples_median(&probe), err);
    kw_session_tell(runner->session, KW_NEWS_WARNING,
                    "the winner is stored, but a report will have no floor for it: %s", why.message);
    return KW_OK;
}

static kw_effort fill_in(kw_effort effort)
{
    effort.saves_time = kw_strategy_learns(effort.strategy) && (effort.max_trials == 0 || effort.budget_seconds > 0);
    if (effort.max_trials > 0)
        return effort;
    effort.may_settle = effort.saves_time && effort.budget_seconds == 0;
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

/* Moves the findings' tally into the result. */
static kw_status report_search(const kw_runner *runner, kw_findings *findings, double seconds, kw_tuning *out,
                               kw_error *err)
{
    KW_TRY(kw_stored_winner_read(runner->session, runner->job, out, err));
    if (!out->winner.variant)
        return kw_fail(err, KW_ERROR_DATABASE, "the winner was removed as soon as it was stored; tune again");
    out->searched = true;
    out->tally = findings->tally;
    findings->tally = (kw_tally){0};
    out->seconds = seconds;
    out->unchecked = json_incref(runner->unchecked);
    return KW_OK;
}

/* Gives the cores the start of the next key's search to compile, while the GPU has this key's finals. */
static void prepare_upcoming(kw_session *session, const kw_effort *effort)
{
    const kw_job *job = session->upcoming;
    json_t *winner = NULL;

    if (job &&
        (effort->force || (kw_stored_winner_variant(session, job, job->profile, &winner, NULL) == KW_OK && !winner)))
        kw_preparation_begin(session, job, effort);
    json_decref(winner);
}

static kw_status search(kw_session *session, const kw_job *job, kw_effort effort, json_t *incumbent, kw_tuning *out,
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
    const kw_spending before = kw_session_spending(session, NULL);

    kw_preparation_begin(session, job, &effort);
    kw_status status = kw_runner_open(session, job, "tune", settings, &runner, err);
    runner.incumbent = incumbent;
    runner.deadline = budget > 0 ? started + budget : INFINITY;
    if (status == KW_OK)
        status = kw_first_round_run(&runner, &effort, deadline, &findings, err);
    if (status == KW_OK) {
        prepare_upcoming(session, &effort);
        status = hold_finals(&runner, &findings, count_finalists(&effort, &findings), &decided, err);
    }
    if (status == KW_OK && decided)
        status = record_floors(&runner, err);
    if (status == KW_OK && !decided && (status = kw_run_finish(session->store, &runner.run, NULL, err)) == KW_OK)
        status = kw_fail(err, KW_ERROR_CUDA, "no variant of %s passed in %d trials%s; the first to fail was %s",
                         job->problem.script->signature->name, findings.tally.trials,
                         incumbent ? ", nor did the stored winner" : "", kw_text_string(&findings.tally.first_failure));
    if (status == KW_OK)
        status = report_search(&runner, &findings, kw_clock_seconds() - started, out, err);
    out->spending = kw_session_spending(session, &before);
    kw_findings_free(&findings);
    kw_runner_close(&runner);
    return status;
}

kw_status kw_tune(kw_session *session, const kw_job *job, const kw_effort *effort, kw_tuning *out, kw_error *err)
{
    const kw_key key = kw_problem_key(&job->problem);
    bool is_answered = false;
    kw_text name = {0};
    json_t *incumbent;

    *out = (kw_tuning){0};
    if (!session->has_gpu)
        return kw_session_need_worker(session, err);
    if (!effort->force)
        KW_TRY(kw_stored_winner_answers(session, job, &is_answered, err));
    if (is_answered && session->store->writable)
        KW_TRY(kw_keys_make_latest(session->store, &key, err));
    if (is_answered)
        KW_TRY(kw_stored_winner_read(session, job, out, err));
    if (out->winner.variant)
        return KW_OK;

    KW_TRY(kw_stored_winner_variant(session, job, job->profile, &incumbent, err));
    kw_shape_append(&name, key.signature, &key.shape, KW_FORM_SHAPE);
    kw_session_tell(session, KW_NEWS_NOTE, "tuning %s %s on %s", key.signature->name, kw_text_string(&name),
                    session->device.name);
    kw_status status = search(session, job, fill_in(*effort), incumbent, out, err);
    kw_text_free(&name);
    json_decref(incumbent);
    return status;
}

kw_status kw_tune_need_winner(kw_session *session, const kw_job *job, const kw_effort *effort, json_t **variant,
                              kw_error *err)
{
    kw_tuning tuning;

    KW_TRY(kw_stored_winner_variant(session, job, job->profile, variant, err));
    if (!*variant)
        KW_TRY(kw_stored_winner_variant(session, job, KW_DEFAULT_PROFILE, variant, err));
    if (*variant)
        return KW_OK;
    kw_status status = kw_tune(session, job, effort, &tuning, err);
    if (status == KW_OK)
        *variant = json_incref(tuning.winner.variant);
    kw_tuning_free(&tuning);
    return status;
}
