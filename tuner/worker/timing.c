#include "tuner/worker/timing.h"

#include "tuner/worker/workload.h"

#include <math.h>

#define L2_TURNOVERS 5.12 /* 256 MiB on an H100: L2 does not replace its oldest line first */
#define LEAST_CALLS 16
#define USUAL_REPLAY_NS 2e6 /* it has fewer than LEAST_CALLS if that keeps it this short */
#define LONGEST_REPLAY_NS 20e6
#define LAUNCH_ALLOWANCE_NS 100e3 /* a single call is timed with its launches, on a host that may be busy compiling */

typedef struct stopwatch {
    CUevent events[KW_MAX_SAMPLES + 1];
    CUgraph graph;
    CUgraphExec executable;
    int calls;
    double replay_ns; /* as far as is known */
    bool has_replayed;
} stopwatch;

int kw_timing_sets(const kw_gpu *gpu, double bytes)
{
    return (int)fmax(2, fmin(KW_MAX_SETS, ceil(L2_TURNOVERS * gpu->device.l2_bytes / fmax(bytes, 1))));
}

static kw_status mark(const kw_timing *timing, stopwatch *watch, int event, kw_error *err)
{
    if (!watch->events[event])
        KW_TRY(kw_cuda(kw_cu.EventCreate(&watch->events[event], CU_EVENT_DEFAULT), "make an event", err));
    return kw_cuda(kw_cu.EventRecord(watch->events[event], timing->gpu->stream), "record an event", err);
}

static kw_status elapsed_ns(const stopwatch *watch, int event, double *out, kw_error *err)
{
    float ms;

    KW_TRY(kw_cuda(kw_cu.EventElapsedTime(&ms, watch->events[event], watch->events[event + 1]), "read an event", err));
    *out = 1e6 * ms;
    return KW_OK;
}

static kw_status time_one_call(const kw_timing *timing, stopwatch *watch, double *ns, kw_error *err)
{
    kw_pace_wait(timing->pace, 0);
    KW_TRY(mark(timing, watch, 0, err));
    KW_TRY(timing->enqueue(timing->user, 0, err));
    KW_TRY(mark(timing, watch, 1, err));
    KW_TRY(kw_gpu_wait(timing->gpu, err));
    KW_TRY(elapsed_ns(watch, 0, ns, err));
    kw_pace_count(timing->pace, *ns);
    return KW_OK;
}

static kw_status capture(const kw_timing *timing, stopwatch *watch, kw_error *err)
{
    CUstream stream = timing->gpu->stream;
    kw_status status = KW_OK;

    KW_TRY(kw_cuda(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "begin a capture", err));
    for (int call = 0; status == KW_OK && call < watch->calls; call++)
        status = timing->enqueue(timing->user, call % timing->set_count, err);
    CUresult ended = kw_cu.StreamEndCapture(stream, &watch->graph);
    KW_TRY(status);
    KW_TRY(kw_cuda(ended, "end a capture", err));
    return kw_cuda(kw_cu.GraphInstantiateWithFlags(&watch->executable, watch->graph, 0), "build a graph", err);
}

static kw_status launch_replay(const kw_timing *timing, const stopwatch *watch, kw_error *err)
{
    return kw_cuda(kw_cu.GraphLaunch(watch->executable, timing->gpu->stream), "launch a graph", err);
}

/*
 * An untimed replay goes first and keeps the GPU busy, so that the others' launches cost nothing. One so long that a
 * burst has no room for two needs that only once, to upload the graph.
 */
static kw_status replay_burst(const kw_timing *timing, stopwatch *watch, int count, kw_samples *samples, kw_error *err)
{
    int untimed = !watch->has_replayed || 2 * watch->replay_ns <= KW_LONGEST_BURST_NS;

    kw_pace_wait(timing->pace, (untimed + count) * watch->replay_ns);
    if (untimed)
        KW_TRY(launch_replay(timing, watch, err));
    KW_TRY(mark(timing, watch, 0, err));
    for (int i = 1; i <= count; i++) {
        KW_TRY(launch_replay(timing, watch, err));
        KW_TRY(mark(timing, watch, i, err));
    }
    KW_TRY(kw_gpu_wait(timing->gpu, err));
    for (int i = 0; i < count; i++) {
        KW_TRY(elapsed_ns(watch, i, &watch->replay_ns, err));
        kw_samples_add(samples, fmax(watch->replay_ns / watch->calls, 1));
    }
    watch->has_replayed = true;
    kw_pace_count(timing->pace, (untimed + count) * watch->replay_ns);
    return KW_OK;
}

static kw_status replay(const kw_timing *timing, stopwatch *watch, int count, kw_samples *samples, kw_error *err)
{
    while (count > 0) {
        int burst = (int)fmin(count, fmax(1, KW_LONGEST_BURST_NS / fmax(watch->replay_ns, 1) - 1));
        KW_TRY(replay_burst(timing, watch, burst, samples, err));
        count -= burst;
    }
    return KW_OK;
}

/* Whole turns of the rotation. A call so slow that even one is cut short is not waiting for memory. */
static int count_calls(int sets, double call_ns)
{
    int most_turns = sets == 1 ? KW_MAX_SETS : (LEAST_CALLS + sets - 1) / sets;
    int turns = (int)fmax(1, fmin(most_turns, USUAL_REPLAY_NS / (sets * call_ns)));

    return (int)fmax(2, fmin(turns * sets, LONGEST_REPLAY_NS / call_ns));
}

static kw_status measure(const kw_timing *timing, stopwatch *watch, kw_samples *samples, kw_error *err)
{
    int sets = timing->set_count,
        wanted = timing->sample_count < KW_MAX_SAMPLES ? timing->sample_count : KW_MAX_SAMPLES;
    double once_ns, again_ns;

    KW_TRY(time_one_call(timing, watch, &once_ns, err));
    KW_TRY(time_one_call(timing, watch, &again_ns, err));
    once_ns = fmax(1, fmin(once_ns, again_ns));
    if (timing->cutoff_ns > 0 && once_ns > 4 * timing->cutoff_ns + LAUNCH_ALLOWANCE_NS) {
        kw_samples_add(samples, once_ns);
        return KW_OK;
    }

    watch->calls = count_calls(sets, once_ns);
    watch->replay_ns = watch->calls * once_ns;
    KW_TRY(capture(timing, watch, err));
    if (timing->cutoff_ns > 0) {
        KW_TRY(replay(timing, watch, 1, samples, err));
        if (--wanted == 0 || samples->ns[0] > timing->cutoff_ns)
            return KW_OK;
    }
    return replay(timing, watch, wanted, samples, err);
}

kw_status kw_timing_run(const kw_timing *timing, kw_samples *samples, kw_error *err)
{
    stopwatch watch = {0};

    kw_status status = measure(timing, &watch, samples, err);
    if (watch.executable)
        kw_cu.GraphExecDestroy(watch.executable);
    if (watch.graph)
        kw_cu.GraphDestroy(watch.graph);
    for (size_t i = 0; i < KW_COUNT(watch.events); i++)
        if (watch.events[i])
            kw_cu.EventDestroy(watch.events[i]);
    return status;
}
