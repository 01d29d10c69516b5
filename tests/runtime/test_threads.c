/* Threads, devices and contexts. */
#include "tests/support/device.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    THREADS = 8,
    ROUNDS = 20
};

static kw_error err;
static kw_runtime *runtime;

typedef struct task {
    pthread_t thread;
    pick work;
    bool uses_graph;
    kw_error failure;
} task;

/* Has no current context, as a framework's own threads may not. */
static void *resolve_and_launch(void *user)
{
    task *t = user;
    kw_graph *graph = NULL;
    CUcontext current;
    char shape[32];

    snprintf(shape, sizeof shape, "rows=%d", t->work.rows);
    kw_status status = kw_graph_create(NULL, &graph, &t->failure);
    for (int round = 0; status == KW_OK && round < ROUNDS; round++) {
        if (round % 5 == 0)
            status = kw_kernel_resolve(runtime, PICK, shape, NULL, &t->work.call.kernel, &t->failure);
        if (status == KW_OK)
            status = t->uses_graph ? kw_graph_launch(graph, &t->work.call, 1, NULL, &t->failure)
                                   : kw_call_launch(&t->work.call, NULL, &t->failure);
    }
    kw_graph_destroy(graph);
    kw_cu.CtxGetCurrent(&current);
    return current;
}

static void many_threads_share_one_runtime(void **state)
{
    const kw_kernel *kernel;
    task tasks[THREADS] = {0};

    (void)state;
    device_enter(0);
    store_winner(NULL, PICK, "rows=20", "", "default", NULL);
    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=1", NULL, &kernel, &err));
    for (int i = 0; i < THREADS; i++) {
        pick_open(&tasks[i].work, kernel, 10 + 5 * i, 2, i);
        tasks[i].uses_graph = i % 2;
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&tasks[i].thread, NULL, resolve_and_launch, &tasks[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        void *left_current;
        pthread_join(tasks[i].thread, &left_current);
        assert_string_equal(tasks[i].failure.message, "");
        assert_null(left_current);
    }
    for (int i = 0; i < THREADS; i++) {
        assert_true(pick_is_right(&tasks[i].work, ROUNDS));
        pick_close(&tasks[i].work);
    }
    device_leave();
}

/* Runs in the current context. */
static const kw_kernel *resolve_and_check(kw_runtime *from, const kw_resolve_options *options)
{
    const kw_kernel *kernel;
    pick p;

    expect_ok(kw_kernel_resolve(from, PICK, "rows=20", options, &kernel, &err));
    pick_open(&p, kernel, 20, 2, 1);
    expect_ok(kw_call_launch(&p.call, NULL, &err));
    assert_true(pick_is_right(&p, 1));
    pick_close(&p);
    return kernel;
}

static void a_context_of_the_callers_own_gets_its_own_functions(void **state)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW),
         *symbols[] = {dlsym(library, "cuCtxCreate_v2"), dlsym(library, "cuCtxDestroy_v2")};
    PFN_cuCtxCreate_v3020 create;
    PFN_cuCtxDestroy_v4000 destroy;
    CUcontext own, current;
    kw_runtime *second;
    kw_graph *graph;
    pick p;

    (void)state;
    memcpy((void *)&create, (void *)&symbols[0], sizeof create);
    memcpy((void *)&destroy, (void *)&symbols[1], sizeof destroy);
    expect_ok(kw_runtime_open(NULL, &second, &err));
    CUcontext primary = device_enter(0);
    const kw_kernel *in_primary = resolve_and_check(second, NULL);
    assert_int_equal(create(&own, 0, 0), CUDA_SUCCESS);
    const kw_kernel *in_own = resolve_and_check(second, NULL);
    assert_ptr_not_equal(kw_kernel_describe(in_own)->functions[0], kw_kernel_describe(in_primary)->functions[0]);

    pick_open(&p, in_own, 20, 2, 1);
    assert_int_equal(kw_cu.CtxPushCurrent(primary), CUDA_SUCCESS);
    expect_ok(kw_call_launch(&p.call, NULL, &err)); /* goes to its own context, whichever is current */
    kw_cu.CtxPopCurrent(&current);
    assert_ptr_equal(current, primary);
    assert_true(pick_is_right(&p, 1));

    kw_call calls[] = {p.call, p.call};
    calls[1].kernel = in_primary;
    expect_ok(kw_graph_create(NULL, &graph, &err));
    expect_error(kw_graph_launch(graph, calls, 2, NULL, &err), KW_ERROR_INPUT, "another context");
    kw_graph_destroy(graph);
    pick_close(&p);
    kw_runtime_close(second);
    assert_int_equal(destroy(own), CUDA_SUCCESS);
    device_leave();
}

static void each_device_resolves_for_itself(void **state)
{
    const kw_resolve_options second = {.size = sizeof second, .has_device = 1, .device = 1};
    const kw_kernel *from_afar;
    CUdevice device;

    (void)state;
    if (kw_device_find(1, &device, NULL) != KW_OK)
        skip();
    device_enter(0);
    const kw_kernel *on_first = resolve_and_check(runtime, NULL);
    expect_ok(kw_kernel_resolve(runtime, PICK, "rows=20", &second, &from_afar, &err));
    device_enter(1);
    assert_ptr_equal(resolve_and_check(runtime, NULL), from_afar);
    assert_ptr_not_equal(on_first, from_afar);
    device_leave();
    device_leave();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_threads_share_one_runtime),
        cmocka_unit_test(a_context_of_the_callers_own_gets_its_own_functions),
        cmocka_unit_test(each_device_resolves_for_itself),
    };

    if (kw_runtime_open(NULL, &runtime, &err) != KW_OK)
        return 1;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    kw_runtime_close(runtime);
    return failed;
}
