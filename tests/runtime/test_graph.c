#include "tests/support/device.h"

#include <stdlib.h>

static kw_error err;
static kw_runtime *runtime;
static const kw_kernel *kernel, *other_key;

static void expect_counts(const kw_graph *graph, int hits, int updates, int rebuilds, int direct)
{
    const kw_graph_counts *counts = kw_graph_count(graph);

    assert_int_equal(counts->hits, hits);
    assert_int_equal(counts->updates, updates);
    assert_int_equal(counts->rebuilds, rebuilds);
    assert_int_equal(counts->direct, direct);
}

enum {
    WORKLOADS = 5
};

/* Each workload has its own pointers, size and scalar, and is poisoned once it is done. Returns how many were wrong. */
static int replay_workloads(kw_graph *graph)
{
    static const int rows[WORKLOADS] = {20, 20, 31, 5, 300};
    pick all[WORKLOADS];
    int wrong = 0;

    for (int i = 0; i < WORKLOADS; i++) {
        pick_open(&all[i], kernel, rows[i], (float)(i + 1), i);
        for (int repeat = 0; repeat < 2; repeat++)
            expect_ok(kw_graph_launch(graph, &all[i].call, 1, NULL, &err));
        wrong += !pick_is_right(&all[i], 2);
        pick_poison(&all[i]);
    }
    for (int i = 0; i < WORKLOADS; i++)
        pick_close(&all[i]);
    return wrong;
}

static void no_argument_goes_stale(void **state)
{
    kw_graph *graph;

    (void)state;
    expect_ok(kw_graph_create(NULL, &graph, &err));
    assert_int_equal(replay_workloads(graph), 0);
    expect_counts(graph, WORKLOADS, WORKLOADS - 1, 1, 0);
    kw_graph_destroy(graph);
}

static CUresult update_result;

static CUresult ignore_update(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *params)
{
    (void)executable, (void)node, (void)params;
    return update_result;
}

/* Returns how many workloads were wrong while the driver answered each update with `result`, and changed nothing. */
static int replay_without_updates(CUresult result, int no_cache, kw_graph **graph)
{
    PFN_cuGraphExecKernelNodeSetParams_v12000 real = kw_cu.GraphExecKernelNodeSetParams;

    update_result = result;
    kw_cu.GraphExecKernelNodeSetParams = ignore_update;
    expect_ok(kw_graph_create(&(kw_graph_options){sizeof(kw_graph_options), no_cache}, graph, &err));
    int wrong = replay_workloads(*graph);
    kw_cu.GraphExecKernelNodeSetParams = real;
    return wrong;
}

static void that_test_fails_with_updating_disabled(void **state)
{
    kw_graph *graph;

    (void)state;
    assert_int_equal(replay_without_updates(CUDA_SUCCESS, 0, &graph), WORKLOADS - 1);
    kw_graph_destroy(graph);
}

static void the_toggle_shows_that_an_update_is_at_fault(void **state)
{
    kw_graph *graph;

    (void)state;
    for (int by_option = 0; by_option < 2; by_option++) {
        setenv("KERNWRIGHT_GRAPH", by_option ? "on" : "OFF", 1);
        assert_int_equal(replay_without_updates(CUDA_SUCCESS, by_option, &graph), 0);
        expect_counts(graph, 0, 0, 0, 2 * WORKLOADS);
        kw_graph_destroy(graph);
    }
    setenv("KERNWRIGHT_GRAPH", "of", 1);
    expect_error(kw_graph_create(NULL, &graph, &err), KW_ERROR_INPUT, "use on or off");
    unsetenv("KERNWRIGHT_GRAPH");
}

static void a_refused_update_rebuilds(void **state)
{
    kw_graph *graph;

    (void)state;
    assert_int_equal(replay_without_updates(CUDA_ERROR_INVALID_VALUE, 0, &graph), 0);
    expect_counts(graph, WORKLOADS, 0, WORKLOADS, 0);
    kw_graph_destroy(graph);
}

static void a_sequence_follows_its_keys_and_grids(void **state)
{
    kw_graph *graph;
    pick a, b;

    (void)state;
    pick_open(&a, kernel, 20, 1, 1);
    pick_open(&b, kernel, 9, 2, 2);
    kw_call calls[] = {a.call, b.call};
    expect_ok(kw_graph_create(NULL, &graph, &err));
    expect_ok(kw_graph_launch(graph, calls, 2, NULL, &err));

    b.args[2] = kw_float(b.scale = 7); /* one scalar, in the same array */
    expect_ok(kw_graph_launch(graph, calls, 2, NULL, &err));
    assert_true(pick_is_right(&b, 2));
    expect_counts(graph, 0, 1, 1, 0);

    calls[1].kernel = other_key;
    expect_ok(kw_graph_launch(graph, calls, 2, NULL, &err));
    a.args[5] = kw_named("rows", kw_int(0)); /* its launches leave the graph */
    expect_ok(kw_graph_launch(graph, calls, 2, NULL, &err));
    expect_ok(kw_graph_launch(graph, calls, 1, NULL, &err));
    expect_counts(graph, 0, 1, 3, 1);
    assert_true(pick_is_right(&a, 3) && pick_is_right(&b, 4));

    a.args[5] = kw_named("rows", kw_int(20));
    b.args[3] = kw_tensor(NULL);
    expect_error(kw_graph_launch(graph, calls, 2, NULL, &err), KW_ERROR_INPUT,
                 "call 1 of the graph: \"out\" is a null pointer");
    assert_true(pick_is_right(&a, 3));
    kw_graph_destroy(graph);
    pick_close(&a);
    pick_close(&b);
}

static void inside_a_capture_it_launches_directly(void **state)
{
    CUgraphExec executable;
    CUgraph captured;
    CUstream stream;
    kw_graph *graph;
    pick p;

    (void)state;
    pick_open(&p, kernel, 20, 1, 1);
    expect_ok(kw_graph_create(NULL, &graph, &err));
    assert_int_equal(kw_cu.StreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);
    expect_ok(kw_graph_launch(graph, &p.call, 1, stream, &err));
    assert_int_equal(kw_cu.StreamEndCapture(stream, &captured), CUDA_SUCCESS);
    assert_int_equal(kw_cu.GraphInstantiateWithFlags(&executable, captured, 0), CUDA_SUCCESS);
    assert_int_equal(kw_cu.GraphLaunch(executable, stream), CUDA_SUCCESS);
    assert_true(pick_is_right(&p, 1));
    expect_counts(graph, 0, 0, 0, 1);
    kw_cu.GraphExecDestroy(executable);
    kw_cu.GraphDestroy(captured);
    kw_cu.StreamDestroy(stream);
    kw_graph_destroy(graph);
    pick_close(&p);
}

static int open_runtime(void **state)
{
    (void)state;
    device_enter(0);
    expect_ok(kw_runtime_open(NULL, &runtime, &err));
    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20", NULL, &kernel, &err));
    return kw_kernel_resolve(runtime, PICK, "rows=9", NULL, &other_key, &err);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_argument_goes_stale),
        cmocka_unit_test(that_test_fails_with_updating_disabled),
        cmocka_unit_test(the_toggle_shows_that_an_update_is_at_fault),
        cmocka_unit_test(a_refused_update_rebuilds),
        cmocka_unit_test(a_sequence_follows_its_keys_and_grids),
        cmocka_unit_test(inside_a_capture_it_launches_directly),
    };

    int failed = cmocka_run_group_tests(tests, open_runtime, NULL);
    kw_runtime_close(runtime);
    return failed;
}
