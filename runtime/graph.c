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
    kw_work held, wanted;
    kw_work_size capacity;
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
    graph->held.used = (kw_work_size){0};
}

static void free_arrays(kw_graph *graph)
{
    free(graph->held.items);
    free(graph->held.words);
    free(graph->wanted.items);
    free(graph->wanted.words);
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

static bool allocate_work(kw_work_size size, kw_work *out)
{
    *out = (kw_work){.items = malloc(size.items * sizeof *out->items),
                     .words = malloc((size.words + 1) * sizeof *out->words)};
    return out->items && out->words;
}

/* Growing forgets the built graph. It is rare, and a plan with more steps would have meant a rebuild anyway. */
static kw_status reserve(kw_graph *graph, kw_work_size size, kw_error *err)
{
    if (size.items <= graph->capacity.items && size.words <= graph->capacity.words)
        return KW_OK;
    size.items = size.items > graph->capacity.items ? size.items : graph->capacity.items;
    size.words = size.words > graph->capacity.words ? size.words : graph->capacity.words;
    discard(graph);
    free_arrays(graph);
    bool has_room = (graph->nodes = (CUgraphNode *)malloc(size.items * sizeof *graph->nodes));
    has_room &= allocate_work(size, &graph->held);
    has_room &= allocate_work(size, &graph->wanted);
    graph->capacity = has_room ? size : (kw_work_size){0};
    return has_room ? KW_OK : kw_fail_memory(err);
}

static kw_status make_room(kw_graph *graph, const kw_call *calls, size_t count, kw_error *err)
{
    kw_work_size size = {0};

    for (size_t i = 0; i < count; i++) {
        if (!calls[i].kernel || calls[i].kernel->context != calls[0].kernel->context)
            return kw_fail(err, KW_ERROR_INPUT, "call %zu of the graph: its kernel is %s", i,
                           calls[i].kernel ? "from another context than the first call's" : "null");
        size.items += calls[i].kernel->program.work_size.items;
        size.words += calls[i].kernel->program.work_size.words;
    }
    return reserve(graph, size, err);
}

static kw_status prepare(kw_graph *graph, const kw_call *calls, size_t count, kw_error *err)
{
    kw_error why;

    graph->wanted.used = (kw_work_size){0};
    for (size_t i = 0; i < count; i++) {
        kw_status status = kw_call_prepare(&calls[i], &graph->wanted, &why);
        if (status != KW_OK)
            return kw_fail(err, status, "call %zu of the graph: %s", i, why.message);
    }
    return KW_OK;
}

static bool can_update(const kw_graph *graph)
{
    if (graph->wanted.used.items != graph->held.used.items)
        return false;
    for (size_t i = 0; i < graph->held.used.items; i++)
        if (!kw_ready_is_like(&graph->held.items[i], &graph->wanted.items[i]))
            return false;
    return true;
}

/* False when the driver refuses a change, which leaves the executable good for nothing but discarding. */
static bool update(kw_graph *graph, CUcontext context, bool *changed)
{
    for (size_t i = 0; i < graph->held.used.items; i++) {
        const kw_ready *wanted = &graph->wanted.items[i];
        if (kw_ready_is_same(&graph->held.items[i], wanted))
            continue;
        if (kw_ready_update_node(wanted, graph->executable, graph->nodes[i], context) != CUDA_SUCCESS)
            return false;
        *changed = true;
    }
    return true;
}

static kw_status record_nodes(kw_graph *graph, CUstream stream, kw_error *err)
{
    for (size_t i = 0; i < graph->wanted.used.items; i++) {
        CUstreamCaptureStatus state;
        const CUgraphNode *last;
        const CUgraphEdgeData *edges;
        size_t last_count;
        KW_TRY(kw_ready_launch(&graph->wanted.items[i], 1, stream, err));
        KW_TRY(kw_cuda(kw_cu.StreamGetCaptureInfo(stream, &state, NULL, NULL, &last, &edges, &last_count),
                       "find a launch's node", err));
        if (last_count != 1)
            return kw_fail(err, KW_ERROR_CUDA, "a captured launch became %zu nodes, not one", last_count);
        graph->nodes[i] = last[0];
    }
    return KW_OK;
}

/* Captured, on a stream of its own, so that the driver turns dependent launches into the right edges. */
static kw_status rebuild(kw_graph *graph, kw_error *err)
{
    CUstream stream;

    discard(graph);
    KW_TRY(kw_cuda(kw_cu.StreamCreate(&stream, CU_STREAM_NON_BLOCKING), "make a stream", err));
    kw_status status =
        kw_cuda(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture", err);
    if (status == KW_OK) {
        status = record_nodes(graph, stream, err);
        CUresult ended = kw_cu.StreamEndCapture(stream, &graph->graph);
        if (status == KW_OK)
            status = kw_cuda(ended, "end a capture", err);
    }
    if (status == KW_OK)
        status = kw_cuda(kw_cu.GraphInstantiateWithFlags(&graph->executable, graph->graph, 0), "build the graph", err);
    kw_cu.StreamDestroy(stream);
    return status;
}

static kw_status replay(kw_graph *graph, CUcontext context, CUstream stream, uint64_t **counter, kw_error *err)
{
    bool changed = false;

    if (can_update(graph) && update(graph, context, &changed)) {
        *counter = changed ? &graph->counts.updates : &graph->counts.hits;
    } else {
        KW_TRY(rebuild(graph, err));
        *counter = &graph->counts.rebuilds;
    }
    kw_work spare = graph->held;
    graph->held = graph->wanted;
    graph->wanted = spare;
    return kw_cuda(kw_cu.GraphLaunch(graph->executable, stream), "launch the graph", err);
}

static kw_status run(kw_graph *graph, CUcontext context, CUstream stream, uint64_t **counter, kw_error *err)
{
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;

    if (graph->wanted.used.items == 0)
        return KW_OK;
    if (!graph->no_cache)
        KW_TRY(kw_cuda(kw_cu.StreamIsCapturing(stream, &capture), "use the stream", err));
    if (graph->no_cache || capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return kw_ready_launch(graph->wanted.items, graph->wanted.used.items, stream, err);
    return replay(graph, context, stream, counter, err);
}

kw_status kw_graph_launch(kw_graph *graph, const kw_call *calls, size_t count, CUstream stream, kw_error *err)
{
    bool pushed;

    if (!graph || (!calls && count > 0))
        return kw_fail(err, KW_ERROR_INPUT, "the graph or its calls are null");
    if (count > MAX_CALLS)
        return kw_fail(err, KW_ERROR_INPUT, "a graph holds at most %d calls", MAX_CALLS);
    KW_TRY(make_room(graph, calls, count, err));

    uint64_t *counter = &graph->counts.direct;
    if (count > 0) {
        CUcontext context = calls[0].kernel->context;
        KW_TRY(kw_context_enter(context, &pushed, err));
        kw_status status = prepare(graph, calls, count, err);
        if (status == KW_OK)
            status = run(graph, context, stream, &counter, err);
        kw_context_leave(pushed);
        KW_TRY(status);
    }
    ++*counter;
    return KW_OK;
}
