/*
 * The worker's side. A request's "do" is one of:
 *
 *   start   {device} and the helpers' cubin
 *   load    a workload (workload.h); replies {valid}, a count of the entries of 0 or more in each steering input
 *   read    {name}; replies with a steering input's values
 *   trial   {plan, check, TIMING} and a cubin, or none for the support module;
 *           replies {fault, spoilt} or {samples, blocks_per_sm}
 *   probe   {empty, TIMING}: times an empty kernel, or a plain read of the bytes; replies {samples}
 *
 * TIMING is samples, cutoff_ns, cold and bytes. A failure replies {error, status, fatal}.
 */
#include "tuner/worker/check.h"
#include "tuner/worker/client.h"
#include "tuner/worker/timing.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

typedef struct server {
    kw_gpu gpu;
    kw_workload workload;
    kw_message request;
    json_t *reply;
    kw_text reply_blob;
    const kw_program *timed;
    kw_buffer probed;
    size_t probed_bytes;
} server;

static kw_status start(server *s, kw_error *err)
{
    return kw_gpu_open((int)kw_json_integer(s->request.body, "device"), s->request.blobs[0].data, &s->gpu, err);
}

static kw_status count_valid(server *s, const kw_tensor_data *tensor, json_t *valid, kw_error *err)
{
    kw_text values = {0};
    json_int_t count = 0;

    kw_status status = kw_workload_read(&s->workload, tensor, &values, err);
    for (size_t i = 0; i < values.size / sizeof(int64_t); i++)
        count += ((const int64_t *)values.data)[i] >= 0;
    json_object_set_new(valid, tensor->arg->name, json_integer(count));
    kw_text_free(&values);
    return status;
}

static kw_status load(server *s, kw_error *err)
{
    json_t *valid = json_object();

    if (json_object_set_new(s->reply, "valid", valid) != 0)
        return kw_fail_memory(err);
    kw_workload_close(&s->workload);
    KW_TRY(kw_workload_open(&s->gpu, &s->request, &s->workload, err));
    KW_FOR_EACH_TENSOR (tensor, &s->workload) {
        if (tensor->arg->hints.steers)
            KW_TRY(count_valid(s, tensor, valid, err));
    }
    return KW_OK;
}

static kw_status read_input(server *s, kw_error *err)
{
    int position = kw_signature_find_arg(s->workload.signature, kw_json_string(s->request.body, "name"));
    return kw_workload_read(&s->workload, &s->workload.tensors[position], &s->reply_blob, err);
}

static int sets_wanted(const server *s)
{
    return kw_json_flag(s->request.body, "cold") ? kw_timing_sets(&s->gpu, kw_json_number(s->request.body, "bytes"))
                                                 : 1;
}

static kw_status time_calls(server *s, kw_status (*enqueue)(void *, int, kw_error *), int sets, kw_error *err)
{
    const json_t *body = s->request.body;
    const kw_timing timing = {
        &s->gpu, enqueue, s, sets, (int)kw_json_integer(body, "samples"), kw_json_number(body, "cutoff_ns")};
    json_t *samples = json_array();

    if (json_object_set_new(s->reply, "samples", samples) != 0)
        return kw_fail_memory(err);
    return kw_timing_run(&timing, samples, err);
}

static kw_status enqueue_program(void *user, int set, kw_error *err)
{
    const server *s = user;
    const kw_frame frame = kw_workload_frame(&s->workload, set);
    return kw_program_run(s->timed, &frame, s->gpu.stream, err);
}

static json_t *count_resident_blocks(const kw_program *program)
{
    json_t *counts = json_array();

    for (int i = 0; i < program->plan->step_count; i++) {
        const kw_step *step = &program->plan->steps[i];
        int blocks = 0, threads = (int)(step->block[0] * step->block[1] * step->block[2]);
        kw_cu.OccupancyMaxActiveBlocksPerMultiprocessor(&blocks, program->functions[i], threads, step->smem_bytes);
        json_array_append_new(counts, json_integer(blocks));
    }
    return counts;
}

static kw_status check_and_time(server *s, const kw_program *program, kw_error *err)
{
    if (kw_json_flag(s->request.body, "check")) {
        kw_finding finding;
        kw_status status = kw_check(&s->workload, program, &finding, err);
        bool wrong = finding.fault.size > 0;
        if (wrong)
            json_object_update_new(s->reply,
                                   json_pack("{s:s, s:b}", "fault", finding.fault.data, "spoilt", finding.spoilt));
        kw_text_free(&finding.fault);
        if (status != KW_OK || wrong)
            return status;
    }
    if (kw_json_integer(s->request.body, "samples") == 0)
        return KW_OK;
    KW_TRY(kw_workload_rotate(&s->workload, sets_wanted(s), err));
    KW_TRY(kw_workload_fit_workspace(&s->workload, program, err));
    json_object_set_new(s->reply, "blocks_per_sm", count_resident_blocks(program));
    s->timed = program;
    return time_calls(s, enqueue_program, s->workload.set_count, err);
}

static kw_status trial(server *s, kw_error *err)
{
    CUmodule module = s->workload.support;
    kw_program program;

    if (s->request.blob_count > 0)
        KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&module, s->request.blobs[0].data), "load the cubin", err));
    kw_status status =
        kw_program_open(module, json_object_get(s->request.body, "plan"), s->workload.signature, &program, err);
    if (status == KW_OK && s->request.blob_count == 0)
        status = kw_program_check_complete(&program, err);
    if (status == KW_OK)
        status = check_and_time(s, &program, err);
    s->timed = NULL;
    kw_program_close(&program);
    if (s->request.blob_count > 0) {
        kw_gpu_wait(&s->gpu, NULL);
        kw_cu.ModuleUnload(module);
    }
    return status;
}

static kw_status enqueue_probe(void *user, int set, kw_error *err)
{
    const server *s = user;

    if (!s->probed.data)
        return kw_gpu_launch_empty(&s->gpu, err);
    return kw_gpu_launch_read(&s->gpu, s->probed.data + (size_t)set * s->probed_bytes, s->probed_bytes, err);
}

static kw_status probe(server *s, kw_error *err)
{
    kw_status status = KW_OK;
    int sets = 1;

    if (!kw_json_flag(s->request.body, "empty")) {
        sets = sets_wanted(s);
        s->probed_bytes = 512 * (size_t)ceil(kw_json_number(s->request.body, "bytes") / 512);
        status = kw_buffer_allocate(&s->gpu, (size_t)sets * s->probed_bytes, &s->probed, err);
        if (status == KW_OK)
            status = kw_buffer_fill(&s->gpu, &s->probed, kw_dtype_find("f32"), 0, err);
    }
    if (status == KW_OK)
        status = time_calls(s, enqueue_probe, sets, err);
    kw_buffer_free(&s->probed);
    return status;
}

static kw_status dispatch(server *s, kw_error *err)
{
    static const struct {
        const char *name;
        kw_status (*handle)(server *, kw_error *);
    } handlers[] = {{"start", start}, {"load", load}, {"read", read_input}, {"trial", trial}, {"probe", probe}};

    for (size_t i = 0; i < KW_COUNT(handlers); i++)
        if (strcmp(kw_json_string(s->request.body, "do"), handlers[i].name) == 0)
            return handlers[i].handle(s, err);
    return kw_fail(err, KW_ERROR_INPUT, "the worker does not know this request");
}

int kw_worker_serve(void)
{
    static server s;
    kw_error error;

    prctl(PR_SET_PDEATHSIG, SIGKILL); /* if the tuner died even before this, the closed socket ends the loop */
    signal(SIGTTOU, SIG_IGN);         /* outside the terminal's foreground group, printing must not stop it */
    while (kw_wire_receive(KW_WORKER_SOCKET, &s.request, INFINITY) == KW_WIRE_OK) {
        s.reply = json_object();
        if (dispatch(&s, &error) != KW_OK) {
            bool fatal = !s.gpu.scratch || kw_gpu_wait(&s.gpu, NULL) != KW_OK; /* a fault spoils every later call */
            json_decref(s.reply);
            s.reply = json_pack("{s:o, s:i, s:b}", "error", kw_json_text(error.message), "status", (int)error.status,
                                "fatal", fatal);
        }
        kw_wire_send(KW_WORKER_SOCKET, s.reply, &(kw_blob){s.reply_blob.data, s.reply_blob.size}, 1, INFINITY);
        json_decref(s.reply);
        kw_text_free(&s.reply_blob);
        kw_message_free(&s.request);
    }
    kw_workload_close(&s.workload);
    kw_gpu_close(&s.gpu);
    return 0;
}
