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
    first_round *e = user;

    if (e->script_error.status != KW_OK)
        return false;
    json_t *variant = variant_at(e->space, point);
    bool prunes = !kw_point_equal(point, &e->start) && !kw_point_equal(point, &e->fallback);
    kw_status status = kw_problem_decline(e->problem, variant, prunes, &e->reason, &e->script_error);
    json_decref(variant);
    return status == KW_OK && e->reason.size == 0;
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

static kw_status create_search(first_round *e, const kw_effort *effort, kw_error *err)
{
    kw_search_options options = {
        .axis_count = e->space->count,
        .allows = allows,
        .user = e,
        .strategy = effort->strategy,
        .seed = effort->seed,
        .max_trials = effort->max_trials,
    };

    for (int i = 0; i < options.axis_count; i++)
        options.axes[i] = axis_of(e->space, &e->space->parameters[i]);
    KW_TRY(kw_search_create(&options, &e->search, err));
    e->start = kw_search_settle(e->search, point_of(e->space, e->runner->default_variant, &(kw_point){{0}}));
    return KW_OK;
}

/* Another key's winner may not apply here as it is. Then it is tried with ever more of the default's values. */
static void hint(first_round *e, const json_t *variant)
{
    kw_point point = point_of(e->space, variant, &e->start);

    for (int i = 0; i < e->space->count && !allows(e, &point); i++)
        point.at[i] = e->start.at[i];
    kw_search_hint(e->search, &point);
}

/* Each value that brings parameters of its own starts a family of variants, with its own default. */
static kw_status hint_from_families(first_round *e, kw_error *err)
{
    KW_FOR_EACH_PARAMETER (parameter, e->space) {
        json_t *variant;
        if (!parameter->gate)
            continue;
        json_t *given = json_object();
        kw_variant_set(given, parameter->gate, parameter->gate_value);
        kw_status status = kw_problem_preferred(e->problem, given, &variant, err);
        json_decref(given);
        KW_TRY(status);
        const kw_point point = point_of(e->space, variant, &e->start);
        kw_search_hint(e->search, &point);
        json_decref(variant);
    }
    return KW_OK;
}

/* What an untuned call would run comes first, so that even the shortest search does no worse. */
static kw_status hint_from_fallback(first_round *e, kw_error *err)
{
    KW_TRY(kw_hints_fallback(e->runner->session, e->runner->job, &e->findings->fallback, err));
    e->fallback = kw_search_settle(e->search, point_of(e->space, e->findings->fallback, &e->start));
    kw_search_hint(e->search, &e->fallback);
    return KW_OK;
}

static kw_status hint_from_winners(first_round *e, kw_error *err)
{
    json_t *variants = json_array();

    kw_status status = kw_hints_nearest_winners(e->runner->session, e->runner->job, variants, err);
    for (size_t i = 0; status == KW_OK && i < json_array_size(variants); i++)
        hint(e, json_array_get(variants, i));
    json_decref(variants);
    return status;
}

static void note_failure(kw_findings *findings, const json_t *variant, kw_outcome outcome, const char *message)
{
    if (findings->first_failure.size > 0)
        return;
    kw_json_append_pairs(&findings->first_failure, variant);
    kw_text_printf(&findings->first_failure, " (%s): %s", kw_outcome_names[outcome], message);
}

void kw_findings_reject(kw_findings *findings, const json_t *variant, kw_outcome outcome, const char *message)
{
    note_failure(findings, variant, outcome, message);
    for (size_t i = 0; i < json_array_size(findings->timed); i++) {
        if (json_equal(json_object_get(json_array_get(findings->timed, i), "variant"), variant)) {
            json_array_remove(findings->timed, i);
            findings->outcomes[KW_OUTCOME_OK]--;
            findings->outcomes[outcome]++;
            return;
        }
    }
}

static void learn(first_round *e, const json_t *variant, kw_outcome outcome, double median_ns, const char *message)
{
    kw_findings *findings = e->findings;
    kw_point point = point_of(e->space, variant, &e->start);
    json_t *ordered = variant_at(e->space, &point);
    size_t place = 0;

    kw_search_report(e->search, &point, outcome == KW_OUTCOME_OK ? median_ns : INFINITY);
    findings->trials++;
    findings->outcomes[outcome]++;
    while (place < json_array_size(findings->timed) &&
           kw_json_number(json_array_get(findings->timed, place), "median_ns") <= median_ns)
        place++;
    if (outcome == KW_OUTCOME_OK)
        json_array_insert_new(findings->timed, place,
                              json_pack("{s:O, s:f}", "variant", ordered, "median_ns", median_ns));
    else
        note_failure(findings, ordered, outcome, message);
    json_decref(ordered);
}

/* Runs that went on side by side may each have tried a variant. It counts once, and any failure stands. */
static void recall(first_round *e, const json_t *trial, json_t *seen)
{
    const json_t *variant = json_object_get(trial, "variant");
    const char *message = kw_json_string(trial, "message");
    kw_outcome outcome = kw_outcome_parse(kw_json_string(trial, "outcome"));
    kw_text name = {0};

    kw_json_append(&name, variant);
    if (strcmp(kw_json_string(trial, "stage"), "search") == 0 && !json_object_get(seen, kw_text_string(&name))) {
        json_object_set_new(seen, kw_text_string(&name), json_true());
        learn(e, variant, outcome, kw_json_number(trial, "median_ns"), message);
    } else if (outcome != KW_OUTCOME_OK) {
        kw_findings_reject(e->findings, variant, outcome, message);
    }
    kw_text_free(&name);
}

static kw_status resume(first_round *e, kw_error *err)
{
    json_t *trials, *trial;
    size_t i;

    KW_TRY(kw_run_read_unfinished(e->runner->session->store, &e->runner->run, &trials, err));
    json_t *seen = json_object();
    json_array_foreach (trials, i, trial)
        recall(e, trial, seen);
    json_decref(seen);
    json_decref(trials);
    if ((e->findings->resumed = e->findings->trials) > 0)
        kw_session_tell(e->runner->session, KW_NEWS_NOTE, "resuming after %d trials", e->findings->resumed);
    return KW_OK;
}

static double best_ns(const kw_findings *findings)
{
    return kw_json_number(json_array_get(findings->timed, 0), "median_ns");
}

static kw_status try_oldest(first_round *e, kw_error *err)
{
    const kw_visit brief = {.check = true, .samples = BRIEF_SAMPLES, .cutoff_ns = SLOW_RATIO * best_ns(e->findings)};
    kw_runner *runner = e->runner;
    kw_status status = KW_OK;
    kw_trial trial;

    kw_runner_take(runner, &trial);
    if (trial.outcome == KW_OUTCOME_OK && (status = kw_runner_load(runner, NULL, NULL, err)) == KW_OK) {
        json_t *reply;
        kw_runner_visit(runner, &trial, brief, &reply, NULL);
        kw_samples_summarize(json_object_get(reply, "samples"), &trial.median_ns, &trial.spread_ns);
        json_decref(reply);
    }
    if (status == KW_OK && (status = kw_runner_record(runner, "search", &trial, err)) == KW_OK)
        learn(e, trial.variant, trial.outcome, trial.median_ns, kw_text_string(&trial.message));
    kw_trial_free(&trial);
    return status;
}

static kw_status propose(first_round *e, kw_error *err)
{
    kw_point point;

    while (kw_search_next(e->search, &point) == KW_SEARCH_TRY) {
        json_t *variant = variant_at(e->space, &point);
        kw_status status = kw_runner_submit(e->runner, variant, err);
        json_decref(variant);
        KW_TRY(status);
    }
    return e->script_error.status == KW_OK ? KW_OK
                                           : kw_fail(err, e->script_error.status, "%s", e->script_error.message);
}

static kw_status explore(first_round *e, const kw_effort *effort, double deadline, kw_error *err)
{
    const kw_findings *found = e->findings;

    KW_TRY(create_search(e, effort, err));
    KW_TRY(resume(e, err));
    KW_TRY(hint_from_fallback(e, err));
    kw_search_hint(e->search, &e->start);
    KW_TRY(hint_from_families(e, err));
    KW_TRY(hint_from_winners(e, err));
    while (kw_clock_seconds() < deadline) {
        KW_TRY(propose(e, err));
        if (!e->runner->queue ||
            (found->trials >= HOPELESS_COMPILES && found->outcomes[KW_OUTCOME_COMPILE_ERROR] == found->trials))
            break;
        KW_TRY(try_oldest(e, err));
        if (found->outcomes[KW_OUTCOME_OK] > 0)
            kw_session_tell(e->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, %d failed, best %.2f us",
                            found->trials, effort->max_trials, found->trials - found->outcomes[KW_OUTCOME_OK],
                            best_ns(found) / 1e3);
        else
            kw_session_tell(e->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, all failed", found->trials,
                            effort->max_trials);
    }
    return KW_OK;
}

kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err)
{
    const kw_problem *problem = &runner->job->problem;
    first_round e = {.runner = runner, .problem = problem, .space = problem->script->space, .findings = out};

    *out = (kw_findings){.timed = json_array()};
    kw_status status = explore(&e, effort, deadline, err);
    kw_runner_drain(runner);
    kw_search_free(e.search);
    kw_text_free(&e.reason);
    return status;
}

void kw_findings_free(kw_findings *findings)
{
    json_decref(findings->timed);
    json_decref(findings->fallback);
    kw_text_free(&findings->first_failure);
    *findings = (kw_findings){0};
}
