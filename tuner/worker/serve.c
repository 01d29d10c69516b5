#include "tuner/worker/serve.h"

#include "core/clock.h"
#include "tuner/worker/check.h"
#include "tuner/worker/timing.h"
#include "tuner/worker/turns.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

typedef struct server {
    kw_gpu gpu;
    kw_pace pace;
    kw_turns turns;
    kw_workload workload;
    kw_order order;
    kw_reply reply;
    const kw_program *timed;
    kw_buffer probed;
    size_t probed_bytes;
} server;

static kw_status start(server *s, kw_error *err)
{
    size_t total_bytes;

    KW_TRY(kw_gpu_open(s->order.device, s->order.cubin.data, &s->gpu, err));
    return kw_cuda(kw_cu.MemGetInfo(&s->reply.free_bytes, &total_bytes), "measure the GPU's memory", err);
}

static kw_status count_valid(server *s, const kw_tensor_data *tensor, int64_t *count, kw_error *err)
{
    kw_text values = {0};

    kw_status status = kw_workload_read(&s->workload, tensor, &values, err);
    for (size_t i = 0; i < values.size / sizeof(int64_t); i++)
        *count += ((const int64_t *)values.data)[i] >= 0;
    kw_text_free(&values);
    return status;
}

static kw_status load(server *s, kw_error *err)
{
    kw_workload_close(&s->workload);
    KW_TRY(kw_workload_open(&s->gpu, &s->order, &s->workload, err));
    KW_FOR_EACH_TENSOR (tensor, &s->workload) {
        if (tensor->arg->hints.steers)
            KW_TRY(count_valid(s, tensor, &s->reply.valid[tensor - s->workload.tensors], err));
    }
    return KW_OK;
}

static kw_status read_tensor(server *s, kw_error *err)
{
    const kw_tensor_data *tensor = &s->workload.tensors[s->order.argument];
    const kw_buffer *buffer = s->order.kind == KW_ORDER_DOWNLOAD_EXPECTED   ? &tensor->expected
                              : s->order.kind == KW_ORDER_DOWNLOAD_ORIGINAL ? &tensor->original
                                                                            : &tensor->first;
    kw_text values = {0};

    kw_status status = s->order.kind == KW_ORDER_READ ? kw_workload_read(&s->workload, tensor, &values, err)
                                                      : kw_tensor_download(&s->gpu, tensor, buffer, &values, err);
    if (status == KW_OK)
        s->reply.values = (kw_blob){values.data, values.size};
    else
        kw_text_free(&values);
    return status;
}

static int sets_wanted(const server *s)
{
    return s->order.timing.cold ? kw_timing_sets(&s->gpu, s->order.timing.bytes) : 1;
}

static kw_status time_calls(server *s, kw_status (*enqueue)(void *, int, kw_error *), int sets, kw_error *err)
{
    const kw_timing timing = {&s->gpu, &s->pace, enqueue, s, sets, s->order.timing.samples, s->order.timing.cutoff_ns};

    KW_TRY(kw_gpu_wait(&s->gpu, err)); /* or its inputs could still be in the making during another's turn */
    KW_TRY(kw_turns_be_alone(&s->turns, err));
    double started = kw_clock_seconds();
    kw_status status = kw_timing_run(&timing, &s->reply.samples, err);
    s->reply.timing_seconds += kw_clock_seconds() - started;
    return status;
}

/* One call for each batch, so that no cut in the timing can favour the first few. */
static kw_status enqueue_batches(void *user, int round, kw_error *err)
{
    const server *s = user;
    int batches = s->workload.batch_count;

    for (int set = round * batches; set < (round + 1) * batches; set++) {
        const kw_frame frame = kw_workload_frame(&s->workload, set);
        KW_TRY(kw_program_run(s->timed, &frame, s->gpu.stream, err));
    }
    return KW_OK;
}

/* A sample is the mean over the batches. */
static kw_status time_batches(server *s, kw_error *err)
{
    int batches = s->workload.batch_count;

    s->order.timing.cutoff_ns *= batches;
    KW_TRY(time_calls(s, enqueue_batches, s->workload.set_count / batches, err));
    for (int i = 0; i < (int)s->reply.samples.count; i++)
        s->reply.samples.ns[i] /= batches;
    return KW_OK;
}

static void count_resident_blocks(const kw_program *program, const int64_t *values, int *blocks)
{
    for (int i = 0; i < program->plan->step_count; i++) {
        const kw_step *step = &program->plan->steps[i];
        int threads = (int)(step->block[0] * step->block[1] * step->block[2]);
        kw_cu.OccupancyMaxActiveBlocksPerMultiprocessor(&blocks[i], program->functions[i], threads,
                                                        (size_t)kw_step_smem_bytes(step, values));
    }
}

static kw_status check(server *s, const kw_program *program, kw_error *err)
{
    kw_check_result result;

    kw_status status = kw_check(&s->workload, program, &result, err);
    snprintf(s->reply.fault, sizeof s->reply.fault, "%s", kw_text_string(&result.fault));
    s->reply.spoilt = result.spoilt;
    s->reply.is_hopeless = result.is_hopeless;
    kw_text_free(&result.fault);
    return status;
}

static kw_status check_and_time(server *s, const kw_program *program, kw_error *err)
{
    if (s->order.check)
        KW_TRY(check(s, program, err));
    if (*s->reply.fault || s->order.timing.samples == 0)
        return KW_OK;
    KW_TRY(kw_workload_rotate(&s->workload, sets_wanted(s), err));
    KW_TRY(kw_workload_fit_workspace_to_all(&s->workload, program, err));
    count_resident_blocks(program, s->workload.frame.symbols, s->reply.blocks_per_sm);
    s->timed = program;
    return time_batches(s, err);
}

static kw_status trial(server *s, kw_error *err)
{
    bool has_cubin = s->order.cubin.size > 0;
    CUmodule module = s->workload.support;
    kw_program program;

    if (has_cubin)
        KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&module, s->order.cubin.data), "load the cubin", err));
    kw_status status = kw_program_open(module, s->order.plan, s->workload.signature, &program, err);
    if (status == KW_OK)
        status = check_and_time(s, &program, err);
    s->timed = NULL;
    kw_program_close(&program);
    if (has_cubin) {
        kw_gpu_wait(&s->gpu, NULL);
        kw_cu.ModuleUnload(module);
    }
    return status;
}

static kw_status enqueue_empty(void *user, int set, kw_error *err)
{
    const server *s = user;

    (void)set;
    return kw_gpu_launch_empty(&s->gpu, err);
}

static kw_status enqueue_reading(void *user, int set, kw_error *err)
{
    const server *s = user;
    return kw_gpu_launch_read(&s->gpu, s->probed.data + (size_t)set * s->probed_bytes, s->probed_bytes, err);
}

static kw_status time_reading(server *s, kw_error *err)
{
    int sets = sets_wanted(s);

    s->probed_bytes = 512 * (size_t)ceil(s->order.timing.bytes / 512);
    kw_status status = kw_buffer_allocate(&s->gpu, (size_t)sets * s->probed_bytes, &s->probed, err);
    if (status == KW_OK)
        status = kw_buffer_fill(&s->gpu, &s->probed, kw_dtype_find("f32"), 0, err);
    if (status == KW_OK)
        status = time_calls(s, enqueue_reading, sets, err);
    kw_buffer_free(&s->probed);
    return status;
}

static kw_status obey(server *s, kw_error *err)
{
    if (s->order.kind != KW_ORDER_START) /* which is slow, and gives the GPU next to nothing to do */
        KW_TRY(kw_turns_share(&s->turns, err));
    switch (s->order.kind) {
    case KW_ORDER_START:
        return start(s, err);
    case KW_ORDER_LOAD:
        return load(s, err);
    case KW_ORDER_READ:
    case KW_ORDER_DOWNLOAD:
    case KW_ORDER_DOWNLOAD_ORIGINAL:
    case KW_ORDER_DOWNLOAD_EXPECTED:
        return read_tensor(s, err);
    case KW_ORDER_TRIAL:
        return trial(s, err);
    case KW_ORDER_TIME_EMPTY:
        return time_calls(s, enqueue_empty, 1, err);
    case KW_ORDER_TIME_READING:
        return time_reading(s, err);
    }
    return kw_fail(err, KW_ERROR_INPUT, "the worker does not know this order");
}

static struct sigaction earlier_actions[NSIG];

/* A watchdog's SIGABRT, or `kill -SEGV`, would look like a crash to the tuner. Only the sender's name tells. */
static void on_fault_signal(int number, siginfo_t *info, void *context)
{
    bool was_sent = info->si_code <= 0;

    (void)context;
    if (was_sent && info->si_pid != getpid())
        _exit(KW_WORKER_EXIT_SIGNALLED + number);
    sigaction(number, &earlier_actions[number], NULL);
    raise(number);
}

static void set_up_signals(void)
{
    const struct sigaction action = {.sa_sigaction = on_fault_signal, .sa_flags = SA_SIGINFO};

    prctl(PR_SET_PDEATHSIG, SIGKILL); /* if the tuner died even before this, the closed socket ends the loop */
    signal(SIGTTOU, SIG_IGN);         /* outside the terminal's foreground group, printing must not stop it */
    for (int number = 1; number < NSIG; number++)
        if (kw_signal_is_fault(number))
            sigaction(number, &action, &earlier_actions[number]);
}

int kw_worker_serve(void)
{
    static server s;
    kw_wire wire = {KW_WORKER_SOCKET, INFINITY, KW_WIRE_OK};
    kw_error error;

    set_up_signals();
    for (kw_order_receive(&wire, &s.order); wire.state == KW_WIRE_OK; kw_order_receive(&wire, &s.order)) {
        double started = kw_clock_seconds();
        s.reply = (kw_reply){0};
        if (obey(&s, &error) != KW_OK)
            s.reply = (kw_reply){.error = error, .fatal = !s.gpu.scratch || kw_gpu_wait(&s.gpu, NULL) != KW_OK};
        kw_turns_leave(&s.turns);
        s.reply.seconds = kw_clock_seconds() - started;
        kw_reply_send(&wire, &s.reply);
        free(s.reply.values.data);
        kw_order_free(&s.order);
    }
    kw_order_free(&s.order);
    kw_workload_close(&s.workload);
    kw_gpu_close(&s.gpu);
    return 0;
}
