#include "tuner/trials/first_round.h"

#include "core/clock.h"
#include "generator/nearest.h"
#include "tuner/search/points.h"
#include "tuner/trials/hints.h"

#include <math.h>
#include <string.h>

enum {
    BRIEF_SAMPLES = 5,
    HOPELESS_COMPILES = 24 /* so many errors with no success mean a broken template */
};

#define SLOW_RATIO 1.15 /* beyond this over the best, one sample is enough */

_Static_assert((int)KW_SEARCH_MAX_AXES >= (int)KW_MAX_PARAMETERS, "a point holds any variant");

typedef struct first_round {
    kw_runner *runner;
    const kw_problem *problem;
    const kw_space *space;
    kw_search *search;
    kw_point start, fallback; /* the default variant and the findings' fallback: tried even if the script prunes them */
    kw_findings *findings;
    kw_text reason;
    kw_error script_error; /* the first from `allows`, which cannot return one */
} first_round;

static json_t *variant_at(const kw_space *space, const kw_point *point)
{
    json_t *variant = json_object();

    for (int i = 0; i < space->count; i++)
        kw_variant_set(variant, &space->parameters[i], kw_parameter_value(&space->parameters[i], point->at[i]));
    return variant;
}

/* The nearest point. What the variant lacks, or has a value for that no longer exists, comes from `rest`. */
static kw_point point_of(const kw_space *space, const json_t *variant, const kw_point *rest)
{
    kw_point point = *rest;

    for (int i = 0; i < space->count; i++) {
        int position = kw_parameter_position(&space->parameters[i], kw_variant_get(variant, &space->parameters[i]));
        if (position >= 0)
            point.at[i] = (uint16_t)position;
    }
    return point;
}

static bool allows(void *user, const kw_point *point)
{
    first_round *r = user;

    if (r->script_error.status != KW_OK)
        return false;
    json_t *variant = variant_at(r->space, point);
    bool prunes = !kw_point_equal(point, &r->start) && !kw_point_equal(point, &r->fallback);
    kw_status status = kw_problem_decline(r->problem, variant, prunes, &r->reason, &r->script_error);
    json_decref(variant);
    return status == KW_OK && r->reason.size == 0;
}

static kw_axis axis_of(const kw_space *space, const kw_parameter *parameter)
{
    const kw_parameter *gate = parameter->gate;

    return (kw_axis){
        .count = parameter->value_count,
        .ordered = parameter->is_numeric,
        .conditional = gate != NULL,
        .gate = gate ? (int)(gate - space->parameters) : -1,
        .open = gate ? kw_parameter_position(gate, parameter->gate_value) : 0,
        .rest = kw_parameter_position(parameter, parameter->default_value),
    };
}

static kw_status create_search(first_round *r, const kw_effort *effort, kw_error *err)
{
    kw_search_options options = {
        .axis_count = r->space->count,
        .allows = allows,
        .user = r,
        .strategy = effort->strategy,
        .seed = effort->seed,
        .max_trials = effort->max_trials,
    };

    for (int i = 0; i < options.axis_count; i++)
        options.axes[i] = axis_of(r->space, &r->space->parameters[i]);
    KW_TRY(kw_search_create(&options, &r->search, err));
    r->start = kw_search_settle(r->search, point_of(r->space, r->runner->default_variant, &(kw_point){{0}}));
    return KW_OK;
}

/* Another key's winner may not apply here as it is. Then it is tried with ever more of the default's values. */
static void hint(first_round *r, const json_t *variant)
{
    kw_point point = point_of(r->space, variant, &r->start);

    for (int i = 0; i < r->space->count && !allows(r, &point); i++)
        point.at[i] = r->start.at[i];
    kw_search_hint(r->search, &point);
}

/* Each value that brings parameters of its own starts a family of variants, with its own default. */
static kw_status hint_from_families(first_round *r, kw_error *err)
{
    KW_FOR_EACH_PARAMETER (parameter, r->space) {
        json_t *variant;
        if (!parameter->gate)
            continue;
        json_t *given = json_object();
        kw_variant_set(given, parameter->gate, parameter->gate_value);
        kw_status status = kw_problem_preferred(r->problem, given, &variant, err);
        json_decref(given);
        KW_TRY(status);
        const kw_point point = point_of(r->space, variant, &r->start);
        kw_search_hint(r->search, &point);
        json_decref(variant);
    }
    return KW_OK;
}

/* What an untuned call would run comes first, so that even the shortest search does no worse. */
static kw_status hint_from_fallback(first_round *r, kw_error *err)
{
    KW_TRY(kw_hints_fallback(r->runner->session, r->runner->job, &r->findings->fallback, err));
    r->fallback = kw_search_settle(r->search, point_of(r->space, r->findings->fallback, &r->start));
    kw_search_hint(r->search, &r->fallback);
    return KW_OK;
}

static kw_status hint_from_winners(first_round *r, kw_error *err)
{
    json_t *variants = json_array();

    kw_status status = kw_hints_nearest_winners(r->runner->session, r->runner->job, variants, err);
    for (size_t i = 0; status == KW_OK && i < json_array_size(variants); i++)
        hint(r, json_array_get(variants, i));
    json_decref(variants);
    return status;
}

static kw_status learn(first_round *r, const json_t *variant, kw_outcome outcome, double median_ns, const char *message,
                       kw_error *err)
{
    kw_point point = point_of(r->space, variant, &r->start);
    json_t *ordered = variant_at(r->space, &point);

    kw_search_report(r->search, &point, outcome == KW_OUTCOME_OK ? median_ns : INFINITY);
    kw_status status = kw_findings_add(r->findings, ordered, outcome, median_ns, message, err);
    json_decref(ordered);
    return status;
}

/* Runs that went on side by side may each have tried a variant. It counts once, and any failure stands. */
static kw_status recall(first_round *r, const json_t *trial, json_t *seen, kw_error *err)
{
    const json_t *variant = json_object_get(trial, "variant");
    const char *message = kw_json_string(trial, "message");
    kw_outcome outcome = kw_outcome_parse(kw_json_string(trial, "outcome"));
    kw_status status = KW_OK;
    kw_text name = {0};

    kw_json_append(&name, variant);
    if (strcmp(kw_json_string(trial, "stage"), "search") == 0 && !json_object_get(seen, kw_text_string(&name))) {
        json_object_set_new(seen, kw_text_string(&name), json_true());
        status = learn(r, variant, outcome, kw_json_number(trial, "median_ns"), message, err);
    } else if (outcome != KW_OUTCOME_OK) {
        kw_findings_reject(r->findings, variant, outcome, message);
    }
    kw_text_free(&name);
    return status;
}

static kw_status resume(first_round *r, kw_error *err)
{
    kw_tally *tally = &r->findings->tally;
    kw_status status = KW_OK;
    json_t *trials;

    KW_TRY(kw_run_read_unfinished(r->runner->session->store, &r->runner->run, &trials, err));
    json_t *seen = json_object();
    for (size_t i = 0; status == KW_OK && i < json_array_size(trials); i++)
        status = recall(r, json_array_get(trials, i), seen, err);
    json_decref(seen);
    json_decref(trials);
    tally->resumed = tally->trials;
    if (tally->resumed > 0)
        kw_session_tell(r->runner->session, KW_NEWS_NOTE, "resuming after %d trials", tally->resumed);
    return status;
}

static kw_status try_briefly(first_round *r, kw_trial *trial, kw_error *err)
{
    double cutoff_ns = SLOW_RATIO * kw_findings_best_ns(r->findings);
    const kw_visit brief = {.check = true, .samples = BRIEF_SAMPLES, .cutoff_ns = cutoff_ns};
    kw_reply reply;

    if (trial->outcome == KW_OUTCOME_OK) {
        KW_TRY(kw_runner_visit(r->runner, trial, brief, &reply, err));
        kw_trial_set_time(trial, &reply.samples);
    }
    KW_TRY(kw_runner_record(r->runner, "search", trial, err));
    return learn(r, trial->variant, trial->outcome, trial->median_ns, kw_text_string(&trial->message), err);
}

static kw_status try_oldest(first_round *r, kw_error *err)
{
    kw_trial trial;

    kw_runner_take(r->runner, &trial);
    kw_status status = try_briefly(r, &trial, err);
    kw_trial_free(&trial);
    return status;
}

static kw_status propose(first_round *r, kw_error *err)
{
    kw_point point;

    while (kw_search_next(r->search, &point) == KW_SEARCH_TRY) {
        json_t *variant = variant_at(r->space, &point);
        kw_status status = kw_runner_submit(r->runner, variant, err);
        json_decref(variant);
        KW_TRY(status);
    }
    return r->script_error.status == KW_OK ? KW_OK
                                           : kw_fail(err, r->script_error.status, "%s", r->script_error.message);
}

static kw_status run(first_round *r, const kw_effort *effort, double deadline, kw_error *err)
{
    const kw_tally *found = &r->findings->tally;

    KW_TRY(create_search(r, effort, err));
    KW_TRY(resume(r, err));
    KW_TRY(hint_from_fallback(r, err));
    kw_search_hint(r->search, &r->start);
    KW_TRY(hint_from_families(r, err));
    KW_TRY(hint_from_winners(r, err));
    while (kw_clock_seconds() < deadline) {
        KW_TRY(propose(r, err));
        if (!r->runner->queue ||
            (found->trials >= HOPELESS_COMPILES && found->outcomes[KW_OUTCOME_COMPILE_ERROR] == found->trials))
            break;
        KW_TRY(try_oldest(r, err));
        if (found->outcomes[KW_OUTCOME_OK] > 0)
            kw_session_tell(r->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, %d failed, best %.2f us",
                            found->trials, effort->max_trials, found->trials - found->outcomes[KW_OUTCOME_OK],
                            kw_findings_best_ns(r->findings) / 1e3);
        else
            kw_session_tell(r->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, all failed", found->trials,
                            effort->max_trials);
    }
    return KW_OK;
}

kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    first_round r = {.runner = runner, .problem = problem, .space = problem->script->space, .findings = out};

    *out = (kw_findings){0};
    kw_status status = run(&r, effort, deadline, err);
    kw_runner_drain(runner);
    kw_search_free(r.search);
    kw_text_free(&r.reason);
    return status;
}
