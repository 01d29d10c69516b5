#include "tuner/trials/first_round.h"

#include "core/clock.h"
#include "tuner/search/progress.h"
#include "tuner/trials/preparation.h"

#include <math.h>
#include <string.h>

enum {
    BRIEF_SAMPLES = 5,
    HOPELESS_COMPILES = 24, /* so many errors with no success mean a broken template */
    TRIALS_IN_ORDER = 12,   /* the hints come first, however long they take to compile */
    READY_TRIALS = 2        /* so many keep the GPU busy */
};

#define SLOW_RATIO 1.15 /* beyond this over the best, one sample is enough */

/* Until they have been measured. */
#define USUAL_COMPILE_SECONDS 0.8
#define USUAL_TRIAL_SECONDS 0.01

/* How far a trial goes towards ending the search. */
#define FAMILIAR_WEIGHT 0.2
#define LEAST_WEIGHT 0.6
#define MOST_WEIGHT 1.25
/* A search that is ending does not wait for a whole compile to make fewer trials than this. */
#define SLACK_WEIGHT 5.0

typedef struct first_round {
    kw_runner *runner;
    const kw_effort *effort;
    kw_findings *findings;
    kw_proposals proposals;
    kw_progress progress;
    json_t *familiar; /* the outstanding variants whose code is not new */
    int outstanding;
    bool is_ending;      /* it has stopped proposing, for want of gains */
    kw_trial unrecorded; /* the last trial, until it is committed */
    int visits;
    double visit_seconds;
    kw_error failure; /* of the work that is done during a visit */
} first_round;

static double mean_compile_seconds(const kw_pool_state *pool)
{
    return (USUAL_COMPILE_SECONDS + pool->seconds) / (double)(1 + pool->finished);
}

/* A kernel that compiles quickly is worth more trials for the same chance of a gain. */
static double weigh_new_trial(const first_round *r)
{
    const kw_pool_state pool = kw_compiler_state(&r->runner->session->compiler);
    return fmin(fmax(mean_compile_seconds(&pool) / USUAL_COMPILE_SECONDS, LEAST_WEIGHT), MOST_WEIGHT);
}

static kw_status learn(first_round *r, const json_t *variant, kw_outcome outcome, double median_ns, const char *message,
                       kw_error *err)
{
    double time = outcome == KW_OUTCOME_OK ? median_ns : INFINITY;
    json_t *ordered = kw_proposals_report(&r->proposals, variant, time);
    size_t at = 0;

    while (at < json_array_size(r->familiar) && !json_equal(json_array_get(r->familiar, at), variant))
        at++;
    kw_progress_add(&r->progress, time, json_array_remove(r->familiar, at) == 0 ? FAMILIAR_WEIGHT : weigh_new_trial(r));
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

static kw_status commit(first_round *r, kw_error *err)
{
    kw_status status = r->unrecorded.variant ? kw_runner_record(r->runner, "search", &r->unrecorded, err) : KW_OK;

    kw_trial_free(&r->unrecorded);
    return status;
}

/* A compile costs next to nothing while the cores are idle, and its whole share of them once they are busy. */
static double price_compile(const first_round *r, const kw_pool_state *pool)
{
    double trial_seconds = (USUAL_TRIAL_SECONDS + r->visit_seconds) / (1 + r->visits);
    double load = (pool->unfinished + 1.0) / pool->threads;

    return 1 + load * mean_compile_seconds(pool) / pool->threads / trial_seconds;
}

/* Whether the search will end with the outstanding trials, unless one of them gains. More would be compiled in vain. */
static bool has_enough_outstanding(const first_round *r)
{
    double familiar = (double)json_array_size(r->familiar);
    double weight = familiar * FAMILIAR_WEIGHT + (r->outstanding - familiar) * weigh_new_trial(r);

    return r->effort->may_settle && !kw_search_has_wishes(r->proposals.search) &&
           weight + (r->is_ending ? SLACK_WEIGHT : 0) >= kw_progress_patience_left(&r->progress);
}

/* A later choice knows more, so one that saves time is put off until a compiler or the GPU would run out of work. */
static kw_status propose(first_round *r, kw_error *err)
{
    for (;;) {
        const kw_pool_state pool = kw_compiler_state(&r->runner->session->compiler);
        json_t *variant;
        bool is_new;
        if (r->effort->saves_time && pool.unfinished > pool.threads && kw_runner_count_ready(r->runner) >= READY_TRIALS)
            return KW_OK;
        if ((r->is_ending = has_enough_outstanding(r)))
            return KW_OK;
        r->proposals.compile_price = price_compile(r, &pool);
        KW_TRY(kw_proposals_next(&r->proposals, &variant, &is_new, err));
        if (!variant)
            return KW_OK;
        r->outstanding++;
        if (!is_new)
            json_array_append(r->familiar, variant);
        kw_status status = kw_runner_submit(r->runner, variant, err);
        json_decref(variant);
        KW_TRY(status);
    }
}

/* The host's work between two trials. Doing it a second time changes nothing. */
static void catch_up(void *user)
{
    first_round *r = user;

    if (r->failure.status == KW_OK && commit(r, &r->failure) == KW_OK)
        propose(r, &r->failure);
}

static kw_status check_caught_up(const first_round *r, kw_error *err)
{
    return r->failure.status == KW_OK ? KW_OK : kw_fail(err, r->failure.status, "%s", r->failure.message);
}

static kw_status try_briefly(first_round *r, kw_trial *trial, kw_error *err)
{
    const kw_visit brief = {.check = true,
                            .samples = BRIEF_SAMPLES,
                            .cutoff_ns = SLOW_RATIO * kw_findings_best_ns(r->findings),
                            .meanwhile = {catch_up, r}};
    double started = kw_clock_seconds();
    kw_reply reply;

    if (trial->outcome == KW_OUTCOME_OK) {
        KW_TRY(kw_runner_visit(r->runner, trial, brief, &reply, err));
        kw_trial_set_time(trial, &reply.samples);
        r->visit_seconds += kw_clock_seconds() - started;
        r->visits++;
    }
    catch_up(r); /* in case the worker was not asked */
    KW_TRY(check_caught_up(r, err));
    r->outstanding--;
    KW_TRY(learn(r, trial->variant, trial->outcome, trial->median_ns, kw_text_string(&trial->message), err));
    r->unrecorded = *trial;
    *trial = (kw_trial){0};
    return r->unrecorded.outcome == KW_OUTCOME_OK ? KW_OK : commit(r, err);
}

/* With a compiled variant at hand, the GPU gets that first, and the host catches up while it works. */
static kw_status try_next(first_round *r, bool *has_tried, kw_error *err)
{
    bool in_order = !r->effort->saves_time || r->findings->tally.trials < TRIALS_IN_ORDER;
    kw_trial trial;

    if (in_order ? !kw_runner_is_oldest_ready(r->runner) : kw_runner_count_ready(r->runner) == 0)
        catch_up(r);
    KW_TRY(check_caught_up(r, err));
    if (!(*has_tried = r->runner->queue != NULL))
        return KW_OK;
    if (in_order)
        kw_runner_take(r->runner, &trial);
    else
        kw_runner_take_any(r->runner, &trial);
    kw_status status = try_briefly(r, &trial, err);
    kw_trial_free(&trial);
    return status;
}

static void tell_progress(const first_round *r)
{
    const kw_tally *found = &r->findings->tally;

    if (found->outcomes[KW_OUTCOME_OK] > 0)
        kw_session_tell(r->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, %d failed, best %.2f us",
                        found->trials, r->effort->max_trials, found->trials - found->outcomes[KW_OUTCOME_OK],
                        kw_findings_best_ns(r->findings) / 1e3);
    else
        kw_session_tell(r->runner->session, KW_NEWS_PROGRESS, "trial %d of at most %d, all failed", found->trials,
                        r->effort->max_trials);
}

static bool is_hopeless(const kw_tally *found)
{
    return found->trials >= HOPELESS_COMPILES && found->outcomes[KW_OUTCOME_COMPILE_ERROR] == found->trials;
}

static kw_status run(first_round *r, double deadline, kw_error *err)
{
    kw_tally *found = &r->findings->tally;

    KW_TRY(kw_proposals_open(r->runner->session, r->runner->job, r->effort, &r->proposals, err));
    r->findings->fallback = json_incref(r->proposals.fallback_variant);
    r->progress.has_loan = r->proposals.has_neighbours;
    KW_TRY(resume(r, err));
    kw_preparation_hand_over(r->runner->session, &r->proposals);
    while (kw_clock_seconds() < deadline && !is_hopeless(found)) {
        bool has_tried;
        KW_TRY(try_next(r, &has_tried, err));
        if (!has_tried) {
            found->settled = has_enough_outstanding(r);
            break;
        }
        tell_progress(r);
    }
    return commit(r, err);
}

kw_status kw_first_round_run(kw_runner *runner, const kw_effort *effort, double deadline, kw_findings *out,
                             kw_error *err)
{
    first_round r = {.runner = runner, .effort = effort, .findings = out, .familiar = json_array()};

    *out = (kw_findings){0};
    kw_status status = run(&r, deadline, err);
    commit(&r, NULL); /* a trial that ended before a failure is not lost */
    kw_runner_drain(runner);
    kw_proposals_close(&r.proposals);
    json_decref(r.familiar);
    return status;
}
