#include "tuner/explain.h"

#include "core/plan.h"
#include "tuner/trials/finals.h"

#include <math.h>

enum {
    ROUNDS = 5,
    SAMPLES_A_ROUND = 3
};

#define NEAR_FLOOR 1.25  /* times the probe */
#define FIXED_LAUNCHES 4 /* a gap of up to this many empty launches is latency, not throughput */
#define LOW_OCCUPANCY 0.25

typedef struct measurements {
    json_t *variant, *empty, *probe; /* samples */
    json_t *blocks_per_sm;
} measurements;

static kw_status measure(kw_runner *runner, kw_trial *trial, measurements *m, kw_error *err)
{
    for (int round = 0; round < ROUNDS && trial->outcome == KW_OUTCOME_OK; round++) {
        json_t *reply;
        KW_TRY(kw_runner_load(runner, NULL, NULL, err));
        kw_runner_visit(runner, trial, (kw_visit){.check = round == 0, .samples = SAMPLES_A_ROUND}, &reply, NULL);
        json_array_extend(m->variant, json_object_get(reply, "samples"));
        json_array_extend(m->blocks_per_sm, json_object_get(reply, "blocks_per_sm"));
        json_decref(reply);
        KW_TRY(kw_runner_time_floor(runner, "empty", SAMPLES_A_ROUND, m->empty, err));
        KW_TRY(kw_runner_time_floor(runner, "probe", SAMPLES_A_ROUND, m->probe, err));
    }
    if (trial->outcome != KW_OUTCOME_OK)
        return kw_fail(err, KW_ERROR_CUDA, "the variant fails (%s): %s; if it is the winner, tune again with --force",
                       kw_outcome_names[trial->outcome], kw_text_string(&trial->message));
    kw_samples_summarize(m->variant, &trial->median_ns, &trial->spread_ns);
    return KW_OK;
}

/* Occupancy is the share of the GPU's thread slots that the launch can fill, given its resources and its grid. */
static json_t *describe_launch(const kw_runner *runner, const kw_step *step, const json_t *resources,
                               json_int_t blocks_per_sm)
{
    const kw_device *device = &runner->session->device;
    unsigned grid[3] = {0}, threads = step->block[0] * step->block[1] * step->block[2];

    kw_step_grid(step, runner->job->problem.shape.values, grid, NULL);
    double blocks = (double)grid[0] * grid[1] * grid[2];
    double resident = fmin((double)blocks_per_sm, blocks / device->target.sm_count);
    return json_pack("{s:s, s:I, s:i, s:I, s:I, s:I, s:I, s:f}", "function", step->function, "blocks",
                     (json_int_t)blocks, "threads", (int)threads, "registers", kw_json_integer(resources, "registers"),
                     "spill_bytes", kw_json_integer(resources, "spill_bytes"), "smem_bytes",
                     step->smem_bytes + kw_json_integer(resources, "static_smem_bytes"), "blocks_per_sm", blocks_per_sm,
                     "occupancy", resident * threads / device->threads_per_sm);
}

static kw_status describe(kw_runner *runner, const kw_trial *trial, const measurements *m, json_t **out, kw_error *err)
{
    const kw_run *run = &runner->run;
    double empty_ns, probe_ns, spread_ns;
    kw_plan *plan;

    kw_samples_summarize(m->empty, &empty_ns, &spread_ns);
    kw_samples_summarize(m->probe, &probe_ns, &spread_ns);
    KW_TRY(kw_runner_record(runner, "final", trial, err));
    KW_TRY(kw_run_set_floors(runner->session->store, run, empty_ns, probe_ns, err));
    KW_TRY(kw_run_finish(runner->session->store, run, NULL, err));

    KW_TRY(kw_plan_parse(trial->cubin.plan, run->key.signature, &plan, err));
    json_t *launches = json_array();
    for (int i = 0; i < plan->step_count; i++)
        json_array_append_new(launches,
                              describe_launch(runner, &plan->steps[i],
                                              json_object_get(trial->cubin.resources, plan->steps[i].function),
                                              json_integer_value(json_array_get(m->blocks_per_sm, (size_t)i))));
    kw_plan_free(plan);
    *out = json_pack("{s:s, s:o, s:s, s:s, s:s, s:O, s:f, s:f, s:f, s:s, s:o*, s:o}", "kernel",
                     run->key.signature->name, "shape", kw_key_text(&run->key, KW_FORM_SHAPE), "device",
                     run->device->name, "profile", run->profile, "timing", run->timing, "variant", trial->variant,
                     "launch_us", empty_ns / 1e3, "probe_us", probe_ns / 1e3, "probe_gb_per_s", run->bytes / probe_ns,
                     "probe", runner->job->problem.script->description.has_probe ? "script" : "stream", "tflop_per_s",
                     run->flops > 0 ? json_real(run->flops / trial->median_ns / 1e3) : NULL, "launches", launches);
    if (!*out)
        return kw_fail_memory(err);
    kw_timing_describe(*out, trial->median_ns, trial->spread_ns, run->bytes);
    kw_explain_judge(*out);
    return KW_OK;
}

static const char *judge_busy(const json_t *result, double occupancy, json_int_t spill_bytes, kw_text *verdict)
{
    kw_text_printf(verdict, "The kernel's own work limits it: it takes %.2f times as long as reading its bytes.",
                   kw_json_number(result, "median_us") / kw_json_number(result, "probe_us"));
    if (spill_bytes > 0)
        kw_text_printf(verdict, " It spills %lld bytes of registers; mend that first.", spill_bytes);
    else if (occupancy < LOW_OCCUPANCY)
        kw_text_printf(verdict,
                       " Occupancy is %.0f%%, so more warps may hide its stalls; ncu will show which they are.",
                       100 * occupancy);
    return "compute";
}

void kw_explain_judge(json_t *result)
{
    double time = kw_json_number(result, "median_us"), empty = kw_json_number(result, "launch_us");
    double probe = kw_json_number(result, "probe_us");
    const json_t *launches = json_object_get(result, "launches"), *launch;
    double occupancy = kw_json_number(json_array_get(launches, 0), "occupancy");
    json_int_t spill_bytes = 0;
    kw_text verdict = {0};
    const char *limit;
    size_t i;

    json_array_foreach (launches, i, launch)
        spill_bytes += kw_json_integer(launch, "spill_bytes");
    if (time <= 2 * empty) {
        limit = "launch";
        kw_text_printf(&verdict,
                       "Launching limits it: an empty kernel takes %.0f%% as long. Give each call more work, or fuse "
                       "it with a neighbour.",
                       100 * empty / time);
    } else if (time <= NEAR_FLOOR * probe) {
        limit = "memory";
        kw_text_printf(&verdict,
                       "Memory limits it: only reading its bytes takes %.0f%% as long, so it is at the floor.",
                       100 * probe / time);
        if (occupancy < 2 * LOW_OCCUPANCY)
            kw_text_printf(&verdict,
                           " Its low occupancy (%.0f%%) is not a problem: enough reads are already in flight.",
                           100 * occupancy);
    } else if (time - probe <= FIXED_LAUNCHES * empty) {
        limit = "latency";
        kw_text_printf(
            &verdict,
            "Latency limits it: it takes %.2f us more than reading its bytes, about what a few steps that wait for one "
            "another cost at any size. Occupancy is not the problem; more work in each call would hide it.",
            time - probe);
    } else {
        limit = judge_busy(result, occupancy, spill_bytes, &verdict);
    }
    json_object_update_new(result, json_pack("{s:s, s:s}", "limit", limit, "verdict", kw_text_string(&verdict)));
    kw_text_free(&verdict);
}

kw_status kw_explain(kw_session *session, const kw_job *job, json_t *variant, json_t **out, kw_error *err)
{
    measurements m = {json_array(), json_array(), json_array(), json_array()};
    kw_trial trial = {0};
    kw_runner runner;

    *out = NULL;
    kw_status status = kw_runner_open(session, job, "explain", json_pack("{s:s}", "release", KW_VERSION), &runner, err);
    if (status == KW_OK && (status = kw_runner_submit(&runner, variant, err)) == KW_OK) {
        kw_runner_take(&runner, &trial);
        status = measure(&runner, &trial, &m, err);
    }
    if (status == KW_OK)
        status = describe(&runner, &trial, &m, out, err);
    kw_trial_free(&trial);
    kw_runner_close(&runner);
    json_decref(m.variant);
    json_decref(m.empty);
    json_decref(m.probe);
    json_decref(m.blocks_per_sm);
    return status;
}
