#include "tuner/explain.h"

#include "core/plan.h"
#include "generator/compile.h"
#include "tuner/trials/runner.h"

#include <inttypes.h>
#include <math.h>

enum {
    ROUNDS = 5,
    SAMPLES_A_ROUND = 3
};

#define NEAR_FLOOR 1.25  /* times the probe */
#define FIXED_LAUNCHES 4 /* a gap of up to this many empty launches is latency, not throughput */
#define LOW_OCCUPANCY 0.25
#define NEAR_CEILING 0.7  /* the best products reach about this much, since they must also load and store */
#define MINOR_LAUNCH 0.25 /* of the longest one's time */

/* Something that is timed beside the variant. If it fails, only its own figure is lost. */
typedef struct rival {
    kw_trial trial; /* borrows its code, and has no plan if it is absent */
    kw_samples samples;
} rival;

/* The ceiling, and then each start of the plan. A later launch alone could hang on the workspace's leftovers. */
static void make_rivals(const kw_explanation *explanation, rival *out)
{
    const kw_cubin *cubin = &explanation->trial.cubin;
    const json_t *launches = json_object_get(cubin->plan, "launches");

    out[0].trial.cubin = explanation->ceiling.cubin;
    json_incref(out[0].trial.cubin.plan);
    for (size_t count = 1; count < json_array_size(launches); count++) {
        json_t *first = json_array();
        for (size_t i = 0; i < count; i++)
            json_array_append(first, json_array_get(launches, i));
        out[count].trial.cubin = *cubin;
        out[count].trial.cubin.plan = json_copy(cubin->plan);
        json_object_set_new(out[count].trial.cubin.plan, "launches", first);
    }
}

static kw_status time_rivals(kw_runner *runner, rival *rivals, kw_error *err)
{
    kw_reply reply;

    for (rival *it = rivals; it < rivals + KW_MAX_STEPS; it++) {
        if (!it->trial.cubin.plan || it->trial.outcome != KW_OUTCOME_OK)
            continue;
        KW_TRY(kw_runner_visit(runner, &it->trial, (kw_visit){.samples = SAMPLES_A_ROUND}, &reply, err));
        kw_samples_add_all(&it->samples, &reply.samples);
        if (it->trial.outcome != KW_OUTCOME_OK)
            kw_session_tell(runner->session, KW_NEWS_WARNING, "cannot time %s: %s",
                            it == rivals ? "the tensor cores" : "the launches apart",
                            kw_text_string(&it->trial.message));
    }
    return KW_OK;
}

static void read_rivals(const rival *rivals, kw_explanation *out)
{
    int count = (int)json_array_size(json_object_get(out->trial.cubin.plan, "launches"));
    double before_ns = 0;

    if (out->ceiling.type && rivals[0].trial.outcome == KW_OUTCOME_OK)
        out->ceiling_ns =
            fmax(1, kw_samples_median(&rivals[0].samples) - out->empty_ns) * out->flops / out->ceiling.flops;
    for (int i = 1; i < count; i++)
        if (rivals[i].trial.outcome != KW_OUTCOME_OK)
            return;
    for (int i = 0; i < count; i++) {
        double until_ns = i + 1 < count ? kw_samples_median(&rivals[i + 1].samples) : INFINITY;
        until_ns = fmin(fmax(until_ns, before_ns), out->trial.median_ns);
        out->launches[i].ns = until_ns - before_ns;
        before_ns = until_ns;
    }
}

static kw_status time_in_turn(kw_runner *runner, rival *rivals, kw_explanation *out, kw_error *err)
{
    bool can_check = runner->job->problem.script->description.has_reference;
    kw_samples own = {0}, empty = {0}, probe = {0};
    kw_trial *trial = &out->trial;
    kw_reply reply;

    for (int round = 0; round < ROUNDS && trial->outcome == KW_OUTCOME_OK; round++) {
        const kw_visit visit = {.check = can_check && round == 0, .samples = SAMPLES_A_ROUND};
        KW_TRY(kw_runner_visit(runner, trial, visit, &reply, err));
        if (trial->outcome != KW_OUTCOME_OK)
            break;
        kw_samples_add_all(&own, &reply.samples);
        for (int i = 0; i < KW_MAX_STEPS; i++)
            out->launches[i].blocks_per_sm = reply.blocks_per_sm[i];
        KW_TRY(kw_runner_time_floor(runner, KW_FLOOR_EMPTY, SAMPLES_A_ROUND, &empty, err));
        KW_TRY(kw_runner_time_floor(runner, KW_FLOOR_PROBE, SAMPLES_A_ROUND, &probe, err));
        KW_TRY(time_rivals(runner, rivals, err));
    }
    if (trial->outcome != KW_OUTCOME_OK)
        return kw_fail(err, KW_ERROR_CUDA, "the variant fails (%s): %s; if it is the winner, tune again with --force",
                       kw_outcome_names[trial->outcome], kw_text_string(&trial->message));
    kw_trial_set_time(trial, &own);
    out->empty_ns = kw_samples_median(&empty);
    out->probe_ns = kw_samples_median(&probe);
    read_rivals(rivals, out);
    return KW_OK;
}

static kw_status measure(kw_runner *runner, kw_explanation *out, kw_error *err)
{
    rival rivals[KW_MAX_STEPS] = {0};

    make_rivals(out, rivals);
    kw_status status = time_in_turn(runner, rivals, out, err);
    for (int i = 0; i < KW_MAX_STEPS; i++) {
        json_decref(rivals[i].trial.cubin.plan);
        kw_text_free(&rivals[i].trial.message);
    }
    return status;
}

/* A cubin does not say which instructions it has in any documented way, so the variant is compiled again. */
static kw_status make_ceiling(const kw_problem *problem, const json_t *variant, kw_ceiling *out, kw_error *err)
{
    kw_cubin cubin = {0};
    kw_text ptx = {0};
    kw_unit unit;

    kw_status status = kw_problem_generate(problem, variant, &unit, err);
    if (status == KW_OK)
        status = kw_unit_compile_with_ptx(&unit, &cubin, &ptx, err);
    if (status == KW_OK)
        status = kw_ceiling_make(kw_text_string(&ptx), &problem->target, out, err);
    kw_unit_free(&unit);
    kw_cubin_free(&cubin);
    kw_text_free(&ptx);
    return status;
}

/* Fills in all but what was measured. */
static void describe_launch(const kw_runner *runner, const kw_step *step, const kw_cubin *cubin,
                            kw_launch_facts *launch)
{
    const json_t *resources = json_object_get(cubin->resources, step->function);
    const kw_device *device = &runner->session->device;
    unsigned grid[3] = {0};

    kw_step_grid(step, runner->job->problem.shape.values, grid, NULL);
    launch->function = step->function;
    launch->blocks = (int64_t)grid[0] * grid[1] * grid[2];
    launch->threads = (int)(step->block[0] * step->block[1] * step->block[2]);
    launch->registers = kw_json_integer(resources, "registers");
    launch->spill_bytes = kw_json_integer(resources, "spill_bytes");
    launch->smem_bytes =
        kw_step_smem_bytes(step, runner->job->problem.shape.values) + kw_json_integer(resources, "static_smem_bytes");
    double resident = fmin(launch->blocks_per_sm, (double)launch->blocks / device->target.sm_count);
    launch->occupancy = resident * launch->threads / device->threads_per_sm;
}

static kw_status explain(kw_runner *runner, json_t *variant, kw_explanation *out, kw_error *err)
{
    kw_store *store = runner->session->store;
    kw_plan *plan;

    KW_TRY(kw_runner_submit(runner, variant, err));
    kw_runner_take(runner, &out->trial);
    out->bytes = runner->run.bytes;
    out->flops = runner->run.flops;
    if (out->flops > 0 && out->trial.outcome == KW_OUTCOME_OK)
        KW_TRY(make_ceiling(&runner->job->problem, variant, &out->ceiling, err));
    KW_TRY(measure(runner, out, err));
    KW_TRY(kw_runner_record(runner, "final", &out->trial, err));
    KW_TRY(kw_run_set_floors(store, &runner->run, out->empty_ns, out->probe_ns, err));
    KW_TRY(kw_run_finish(store, &runner->run, NULL, err));

    KW_TRY(kw_plan_parse(out->trial.cubin.plan, runner->run.key.signature, &plan, err));
    out->launch_count = plan->step_count;
    for (int i = 0; i < plan->step_count; i++)
        describe_launch(runner, &plan->steps[i], &out->trial.cubin, &out->launches[i]);
    kw_plan_free(plan);
    kw_explanation_judge(out);
    return KW_OK;
}

kw_status kw_explain(kw_session *session, const kw_job *job, json_t *variant, kw_explanation *out, kw_error *err)
{
    kw_runner runner;

    *out = (kw_explanation){0};
    kw_status status = kw_runner_open(session, job, "explain", json_pack("{s:s}", "release", KW_VERSION), &runner, err);
    if (status == KW_OK)
        status = explain(&runner, variant, out, err);
    kw_runner_close(&runner);
    return status;
}

void kw_explanation_free(kw_explanation *explanation)
{
    kw_trial_free(&explanation->trial);
    kw_cubin_free(&explanation->ceiling.cubin);
    kw_text_free(&explanation->verdict);
}

static const kw_launch_facts *longest_launch(const kw_explanation *explanation)
{
    const kw_launch_facts *longest = explanation->launches;

    for (int i = 1; i < explanation->launch_count; i++)
        if (explanation->launches[i].ns > longest->ns)
            longest = &explanation->launches[i];
    return longest;
}

bool kw_explanation_times_launches(const kw_explanation *explanation)
{
    return longest_launch(explanation)->ns > 0;
}

static void judge_busy(kw_explanation *explanation)
{
    const kw_launch_facts *longest = longest_launch(explanation);
    const kw_ceiling *ceiling = &explanation->ceiling;
    double time = explanation->trial.median_ns;
    kw_text *verdict = &explanation->verdict;
    int64_t spill_bytes = 0;

    for (int i = 0; i < explanation->launch_count; i++)
        if (explanation->launches[i].ns >= MINOR_LAUNCH * longest->ns)
            spill_bytes += explanation->launches[i].spill_bytes;
    explanation->limit = "compute";
    kw_text_printf(verdict, "The kernel's own work limits it: it takes %.2f times as long as reading its bytes",
                   time / explanation->probe_ns);
    if (explanation->ceiling_ns > 0)
        kw_text_printf(verdict, ", and reaches %.0f%% of the tensor cores' ceiling",
                       100 * explanation->ceiling_ns / time);
    kw_text_printf(verdict, ".");
    if (explanation->launch_count > 1 && longest->ns > 0)
        kw_text_printf(verdict, " The longest launch is %s, with %.0f%% of the time.", longest->function,
                       100 * longest->ns / time);
    if (spill_bytes > 0)
        kw_text_printf(verdict, " It spills %" PRId64 " bytes of registers; mend that first.", spill_bytes);
    else if (ceiling->has_warpgroups)
        kw_text_printf(verdict, " wgmma needs few warps; ncu will show what the multiplies wait for.");
    else if (longest->occupancy < LOW_OCCUPANCY)
        kw_text_printf(verdict,
                       " Occupancy is %.0f%%, so more warps may hide its stalls; ncu will show which they are.",
                       100 * longest->occupancy);
    if (ceiling->has_slow_instruction)
        kw_text_printf(verdict, " It multiplies with mma.sync, and on this GPU only wgmma reaches the ceiling.");
}

void kw_explanation_judge(kw_explanation *explanation)
{
    double time = explanation->trial.median_ns, empty = explanation->empty_ns, probe = explanation->probe_ns;
    double occupancy = longest_launch(explanation)->occupancy;
    kw_text *verdict = &explanation->verdict;

    if (time <= 2 * empty) {
        explanation->limit = "launch";
        kw_text_printf(verdict,
                       "Launching limits it: an empty kernel takes %.0f%% as long. Give each call more work, or fuse "
                       "it with a neighbour.",
                       100 * empty / time);
    } else if (time <= NEAR_FLOOR * probe) {
        explanation->limit = "memory";
        kw_text_printf(verdict, "Memory limits it: only reading its bytes takes %.0f%% as long, so it is at the floor.",
                       100 * probe / time);
        if (occupancy < 2 * LOW_OCCUPANCY)
            kw_text_printf(verdict, " Its low occupancy (%.0f%%) is not a problem: enough reads are already in flight.",
                           100 * occupancy);
    } else if (explanation->ceiling_ns >= NEAR_CEILING * time) {
        explanation->limit = "compute";
        kw_text_printf(verdict,
                       "The tensor cores limit it: it reaches %.0f%% of the %.0f TFLOP/s that they give on %s with "
                       "nothing else to do. Occupancy is not the problem.",
                       100 * explanation->ceiling_ns / time, explanation->flops / explanation->ceiling_ns / 1e3,
                       explanation->ceiling.type);
    } else if (time - probe <= FIXED_LAUNCHES * empty) {
        explanation->limit = "latency";
        kw_text_printf(
            verdict,
            "Latency limits it: it takes %.2f us more than reading its bytes, about what a few steps that wait for one "
            "another cost at any size. Occupancy is not the problem; more work in each call would hide it.",
            (time - probe) / 1e3);
    } else {
        judge_busy(explanation);
    }
}

static json_t *launches_to_json(const kw_explanation *explanation)
{
    bool is_timed = kw_explanation_times_launches(explanation);
    json_t *all = json_array();

    for (int i = 0; i < explanation->launch_count; i++) {
        const kw_launch_facts *launch = &explanation->launches[i];
        json_array_append_new(
            all, json_pack("{s:s, s:I, s:i, s:I, s:I, s:I, s:i, s:f, s:o*}", "function", launch->function, "blocks",
                           (json_int_t)launch->blocks, "threads", launch->threads, "registers",
                           (json_int_t)launch->registers, "spill_bytes", (json_int_t)launch->spill_bytes, "smem_bytes",
                           (json_int_t)launch->smem_bytes, "blocks_per_sm", launch->blocks_per_sm, "occupancy",
                           launch->occupancy, "us", is_timed ? json_real(launch->ns / 1e3) : NULL));
    }
    return all;
}

json_t *kw_explanation_to_json(const kw_session *session, const kw_job *job, const kw_explanation *explanation)
{
    const kw_trial *trial = &explanation->trial;
    json_t *json = kw_job_to_json(session, job);

    json_object_set(json, "variant", trial->variant);
    json_object_set_new(json, "launch_us", json_real(explanation->empty_ns / 1e3));
    json_object_set_new(json, "probe_us", json_real(explanation->probe_ns / 1e3));
    json_object_set_new(json, "probe_gb_per_s", json_real(kw_gb_per_s(explanation->bytes, explanation->probe_ns)));
    json_object_set_new(json, "probe", json_string(job->problem.script->description.has_probe ? "script" : "stream"));
    if (explanation->flops > 0)
        json_object_set_new(json, "tflop_per_s", json_real(explanation->flops / trial->median_ns / 1e3));
    if (explanation->ceiling_ns > 0) {
        json_object_set_new(json, "ceiling_tflop_per_s", json_real(explanation->flops / explanation->ceiling_ns / 1e3));
        json_object_set_new(json, "ceiling_type", json_string(explanation->ceiling.type));
    }
    json_object_set_new(json, "launches", launches_to_json(explanation));
    kw_timing_describe(json, trial->median_ns, trial->spread_ns, explanation->bytes);
    json_object_set_new(json, "limit", json_string(explanation->limit));
    json_object_set_new(json, "verdict", json_string(kw_text_string(&explanation->verdict)));
    return json;
}
