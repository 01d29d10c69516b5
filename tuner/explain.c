#include "tuner/explain.h"

#include "core/plan.h"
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

static kw_status measure(kw_runner *runner, kw_explanation *out, kw_error *err)
{
    kw_samples own = {0}, empty = {0}, probe = {0};
    kw_trial *trial = &out->trial;
    kw_reply reply;

    for (int round = 0; round < ROUNDS && trial->outcome == KW_OUTCOME_OK; round++) {
        const kw_visit visit = {.check = round == 0, .samples = SAMPLES_A_ROUND};
        KW_TRY(kw_runner_visit(runner, trial, visit, &reply, err));
        kw_samples_add_all(&own, &reply.samples);
        for (int i = 0; i < KW_MAX_STEPS; i++)
            out->launches[i].blocks_per_sm = reply.blocks_per_sm[i];
        KW_TRY(kw_runner_time_floor(runner, KW_FLOOR_EMPTY, SAMPLES_A_ROUND, &empty, err));
        KW_TRY(kw_runner_time_floor(runner, KW_FLOOR_PROBE, SAMPLES_A_ROUND, &probe, err));
    }
    if (trial->outcome != KW_OUTCOME_OK)
        return kw_fail(err, KW_ERROR_CUDA, "the variant fails (%s): %s; if it is the winner, tune again with --force",
                       kw_outcome_names[trial->outcome], kw_text_string(&trial->message));
    kw_trial_set_time(trial, &own);
    out->empty_ns = kw_samples_median(&empty);
    out->probe_ns = kw_samples_median(&probe);
    out->bytes = runner->run.bytes;
    out->flops = runner->run.flops;
    return KW_OK;
}

/* Fills in all but blocks_per_sm, which the worker gave. */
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
    launch->smem_bytes = step->smem_bytes + kw_json_integer(resources, "static_smem_bytes");
    double resident = fmin(launch->blocks_per_sm, (double)launch->blocks / device->target.sm_count);
    launch->occupancy = resident * launch->threads / device->threads_per_sm;
}

static kw_status explain(kw_runner *runner, json_t *variant, kw_explanation *out, kw_error *err)
{
    kw_store *store = runner->session->store;
    kw_plan *plan;

    KW_TRY(kw_runner_submit(runner, variant, err));
    kw_runner_take(runner, &out->trial);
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
    kw_text_free(&explanation->verdict);
}

static void judge_busy(kw_explanation *explanation)
{
    double occupancy = explanation->launches[0].occupancy;
    kw_text *verdict = &explanation->verdict;
    int64_t spill_bytes = 0;

    for (int i = 0; i < explanation->launch_count; i++)
        spill_bytes += explanation->launches[i].spill_bytes;
    explanation->limit = "compute";
    kw_text_printf(verdict, "The kernel's own work limits it: it takes %.2f times as long as reading its bytes.",
                   explanation->trial.median_ns / explanation->probe_ns);
    if (spill_bytes > 0)
        kw_text_printf(verdict, " It spills %" PRId64 " bytes of registers; mend that first.", spill_bytes);
    else if (occupancy < LOW_OCCUPANCY)
        kw_text_printf(verdict,
                       " Occupancy is %.0f%%, so more warps may hide its stalls; ncu will show which they are.",
                       100 * occupancy);
}

void kw_explanation_judge(kw_explanation *explanation)
{
    double time = explanation->trial.median_ns, empty = explanation->empty_ns, probe = explanation->probe_ns;
    double occupancy = explanation->launches[0].occupancy;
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
    json_t *all = json_array();

    for (int i = 0; i < explanation->launch_count; i++) {
        const kw_launch_facts *launch = &explanation->launches[i];
        json_array_append_new(all,
                              json_pack("{s:s, s:I, s:i, s:I, s:I, s:I, s:i, s:f}", "function", launch->function,
                                        "blocks", (json_int_t)launch->blocks, "threads", launch->threads, "registers",
                                        (json_int_t)launch->registers, "spill_bytes", (json_int_t)launch->spill_bytes,
                                        "smem_bytes", (json_int_t)launch->smem_bytes, "blocks_per_sm",
                                        launch->blocks_per_sm, "occupancy", launch->occupancy));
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
    json_object_set_new(json, "launches", launches_to_json(explanation));
    kw_timing_describe(json, trial->median_ns, trial->spread_ns, explanation->bytes);
    json_object_set_new(json, "limit", json_string(explanation->limit));
    json_object_set_new(json, "verdict", json_string(kw_text_string(&explanation->verdict)));
    return json;
}
