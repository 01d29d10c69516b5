/* A CUDA graph that is compared with the caller's launches before each replay. */
#include "runtime/kernel.h"
#include "runtime/options.h"

#include <stdlib.h>
#include <strings.h>

enum {
    MAX_CALLS = 1 << 16
};

struct kw_graph {
    bool no_cache;
    kw_graph_counts counts;

    /* `held` is what `executable` holds now, node for node. `wanted` is what the caller just asked for. */
    size_t capacity, held_count;
    kw_ready *held, *wanted;
    CUgraphNode *nodes;
    CUgraph graph; /* kept, since the nodes that name the executable's parts belong to it */
    CUgraphExec executable;
};

static kw_status read_toggle(bool *no_cache, kw_error *err)
{
    const char *value = getenv("KERNWRIGHT_GRAPH");

    if (!value || !*value || strcasecmp(value, "on") == 0)
        return KW_OK;
    *no_cache = true;
    return strcasecmp(value, "off") == 0
               ? KW_OK
               : kw_fail(err, KW_ERROR_INPUT, "KERNWRIGHT_GRAPH is \"%.64s\"; use on or off", value);
}

kw_status kw_graph_create(const kw_graph_options *given, kw_graph **out, kw_error *err)
{
    kw_graph_options options;

    if (!out)
        return kw_fail(err, KW_ERROR_INPUT, "the place for the graph is null");
    *out = NULL;
    KW_TRY(kw_options_copy(&options, sizeof options, given, err));
    bool no_cache = options.no_cache != 0;
    KW_TRY(read_toggle(&no_cache, err));
    if (!(*out = calloc(1, sizeof **out)))
        return kw_fail_memory(err);
    (*out)->no_cache = no_cache;
    return KW_OK;
}

/* The driver lets a replay that is still running finish. */
static void discard(kw_graph *graph)
{
    if (graph->executable)
        kw_cu.GraphExecDestroy(graph->executable);
    if (graph->graph)
        kw_cu.GraphDestroy(graph->graph);
    graph->executable = NULL;
    graph->graph = NULL;
    graph->held_count = 0;
}

static void free_arrays(kw_graph *graph)
{
    free(graph->held);
    free(graph->wanted);
    free((void *)graph->nodes);
}

void kw_graph_destroy(kw_graph *graph)
{
    if (!graph)
        return;
    discard(graph);
    free_arrays(graph);
    free(graph);
}

const kw_graph_counts *kw_graph_count(const kw_graph *graph)
{
    return graph ? &graph->counts : NULL;
}

/* Growing forgets the built graph. It is rare, and a plan with more steps would have meant a rebuild anyway. */
static kw_status reserve(kw_graph *graph, size_t launches, kw_error *err)
{
    if (launches <= graph->capacity)
        return KW_OK;
    discard(graph);
    free_arrays(graph);
    graph->held = malloc(launches * sizeof *graph->held);
    graph->wanted = malloc(launches * sizeof *graph->wanted);
    graph->nodes = (CUgraphNode *)malloc(launches * sizeof *graph->nodes);
    graph->capacity = graph->held && graph->wanted && graph->nodes ? launches : 0;
    return graph->capacity ? KW_OK : kw_fail_memory(err);
}

static kw_status prepare(kw_graph *graph, const kw_call *calls, size_t count, size_t *launches, kw_error *err)
{
    size_t most = 0;
    kw_error why;

    for (size_t i = 0; i < count; i++) {
        if (!calls[i].kernel || calls[i].kernel->context != calls[0].kernel->context)
            return kw_fail(err, KW_ERROR_INPUT, "call %zu of the graph: its kernel is %s", i,
                           calls[i].kernel ? "from another context than the first call's" : "null");
        most += (size_t)calls[i].kernel->program.plan->step_count;
    }
    KW_TRY(reserve(graph, most, err));
    for (size_t i = 0; i < count; i++) {
        int added;
        kw_status status = kw_call_prepare(&calls[i], graph->wanted + *launches, &added, &why);
        if (status != KW_OK)
            return kw_fail(err, status, "call %zu of the graph: %s", i, why.message);
        *launches += (size_t)added;
    }
    return KW_OK;
}

/* Whether updating nodes is enough. A node's cluster and its edge to the one before are fixed when it is made. */
static bool can_update(const kw_graph *graph, size_t count)
{
    if (count != graph->held_count)
        return false;
    for (size_t i = 0; i < count; i++) {
        const kw_launch *held = &graph->held[i].launch, *wanted = &graph->wanted[i].launch;
        if (held->function != wanted->function || held->dependent != wanted->dependent ||
            memcmp(held->cluster, wanted->cluster, sizeof held->cluster) != 0)
            return false;
    }
    return true;
}

/* For two launches of one function, whose buffers are therefore laid out alike. */
static bool is_same(const kw_ready *a, const kw_ready *b)
{
    return memcmp(a->launch.grid, b->launch.grid, sizeof a->launch.grid) == 0 &&
           memcmp(a->launch.block, b->launch.block, sizeof a->launch.block) == 0 &&
           a->launch.smem_bytes == b->launch.smem_bytes && memcmp(a->buffer, b->buffer, b->recipe->bytes) == 0;
}

/* False when the driver refuses a change, which leaves the executable good for nothing but discarding. */
static bool update(kw_graph *graph, bool *changed)
{
    for (size_t i = 0; i < graph->held_count; i++) {
        const kw_launch *launch = &graph->wanted[i].launch;
        if (is_same(&graph->held[i], &graph->wanted[i]))
            continue;
        const CUDA_KERNEL_NODE_PARAMS params = {
            .func = launch->function,
            .gridDimX = launch->grid[0],
            .gridDimY = launch->grid[1],
            .gridDimZ = launch->grid[2],
            .blockDimX = launch->block[0],
            .blockDimY = launch->block[1],
            .blockDimZ = launch->block[2],
            .sharedMemBytes = launch->smem_bytes,
            .extra = kw_ready_is_packed(&graph->wanted[i]) ? KW_READY_EXTRA(&graph->wanted[i]) : NULL,
        };
        if (kw_cu.GraphExecKernelNodeSetParams(graph->executable, graph->nodes[i], &params) != CUDA_SUCCESS)
            return false;
        *changed = true;
    }
    return true;
}

static kw_status record_nodes(kw_graph *graph, size_t count, CUstream stream, kw_error *err)
{
    for (size_t i = 0; i < count; i++) {
        CUstreamCaptureStatus state;
        const CUgraphNode *last;
        const CUgraphEdgeData *edges;
        size_t last_count;
        KW_TRY(kw_ready_launch(&graph->wanted[i], 1, stream, err));
        KW_TRY(kw_cuda(kw_cu.StreamGetCaptureInfo(stream, &state, NULL, NULL, &last, &edges, &last_count),
                       "find a launch's node", err));
        if (last_count != 1)
            return kw_fail(err, KW_ERROR_CUDA, "a captured launch became %zu nodes, not one", last_count);
        graph->nodes[i] = last[0];
    }
    return KW_OK;
}

/* Captured, on a stream of its own, so that the driver turns dependent launches into the right edges. */
static kw_status rebuild(kw_graph *graph, size_t count, kw_error *err)
{
    CUstream stream;

    discard(graph);
    KW_TRY(kw_cuda(kw_cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream", err));
    kw_status status =
        kw_cuda(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture", err);
    if (status == KW_OK) {
        status = record_nodes(graph, count, stream, err);
        CUresult ended = kw_cu.StreamEndCapture(stream, &graph->graph);
        if (status == KW_OK)
            status = kw_cuda(ended, "end a capture", err);
    }
    if (status == KW_OK)
        status = kw_cuda(kw_cu.GraphInstantiateWithFlags(&graph->executable, graph->graph, 0), "build the graph", err);
    kw_cu.StreamDestroy(stream);
    return status;
}

static kw_status replay(kw_graph *graph, size_t count, CUstream stream, uint64_t **counter, kw_error *err)
{
    bool changed = false;

    if (can_update(graph, count) && update(graph, &changed)) {
        *counter = changed ? &graph->counts.updates : &graph->counts.hits;
    } else {
        KW_TRY(rebuild(graph, count, err));
        *counter = &graph->counts.rebuilds;
    }
    kw_ready *spare = graph->held;
    graph->held = graph->wanted;
    graph->wanted = spare;
    graph->held_count = count;
    return kw_cuda(kw_cu.GraphLaunch(graph->executable, stream), "launch the graph", err);
}

static kw_status run(kw_graph *graph, size_t count, CUstream stream, uint64_t **counter, kw_error *err)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

    if (!graph->no_cache)
        KW_TRY(kw_cuda(kw_cu.StreamIsCapturing(stream, &capture), "use the stream", err));
    if (graph->no_cache || capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return kw_ready_launch(graph->wanted, count, stream, err);
    return replay(graph, count, stream, counter, err);
}

kw_status kw_graph_launch(kw_graph *graph, const kw_call *calls, size_t count, CUstream stream, kw_error *err)
{
    size_t launches = 0;
    bool pushed;

    if (!graph || (!calls && count > 0))
        return kw_fail(err, KW_ERROR_INPUT, "the graph or its calls are null");
    if (count > MAX_CALLS)
        return kw_fail(err, KW_ERROR_INPUT, "a graph holds at most %d calls", MAX_CALLS);
    KW_TRY(prepare(graph, calls, count, &launches, err));

    uint64_t *counter = &graph->counts.direct;
    if (launches > 0) {
        KW_TRY(kw_context_enter(calls[0].kernel->context, &pushed, err));
        kw_status status = run(graph, launches, stream, &counter, err);
        kw_context_leave(pushed);
        KW_TRY(status);
    }
    ++*counter;
    return KW_OK;
}
