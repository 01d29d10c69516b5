#include "tests/support/device.h"

#include "cache/runs.h"
#include "generator/nearest.h"
#include "runtime/jit/maker.h"

#include <stdio.h>

CUcontext device_enter(int ordinal)
{
    CUcontext context;
    CUdevice device;
    kw_error err;

    expect_ok(kw_device_find(ordinal, &device, &err));
    assert_int_equal(kw_cu.DevicePrimaryCtxRetain(&context, device), CUDA_SUCCESS);
    assert_int_equal(kw_cu.CtxPushCurrent(context), CUDA_SUCCESS);
    return context;
}

void device_leave(void)
{
    kw_context_leave(true);
}

void device_poison(void *memory, size_t bytes)
{
    assert_int_equal(kw_cu.MemsetD8Async((uintptr_t)memory, 0xFF, bytes, NULL), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamSynchronize(NULL), CUDA_SUCCESS);
}

void *device_copy(const void *host, size_t bytes)
{
    CUdeviceptr address;

    assert_int_equal(kw_cu.MemAlloc(&address, bytes ? bytes : 1), CUDA_SUCCESS);
    if (!host)
        device_poison((void *)address, bytes);
    else if (bytes > 0)
        assert_int_equal(kw_cu.MemcpyHtoDAsync(address, host, bytes, NULL), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamSynchronize(NULL), CUDA_SUCCESS);
    return (void *)address;
}

void device_read(void *host, const void *memory, size_t bytes)
{
    assert_int_equal(kw_cu.MemcpyDtoHAsync(host, (uintptr_t)memory, bytes, NULL), CUDA_SUCCESS);
    assert_int_equal(kw_cu.StreamSynchronize(NULL), CUDA_SUCCESS);
}

void device_free(void *memory)
{
    assert_int_equal(kw_cu.MemFree((uintptr_t)memory), CUDA_SUCCESS);
}

/* With no profile, a build. */
static void store(const char *database, const char *kernel, const char *shape, const char *settings,
                  const kw_device *device, const char *profile)
{
    kw_problem problem = {.target = device->target};
    json_t *wanted = json_object();
    kw_trial trial = {.median_ns = 1000};
    kw_store *opened;
    kw_error err;

    expect_ok(kw_store_open(database, KW_ACCESS_WRITE, &opened, &err));
    expect_ok(kw_script_open(kernel, &problem.script, &err));
    expect_ok(kw_shape_parse(problem.script->signature, shape, KW_NEED_ALL, &problem.shape, &err));
    expect_ok(kw_space_parse_settings(problem.script->space, settings, wanted, &err));
    expect_ok(kw_problem_nearest(&problem, NULL, wanted, &trial.variant, &err));
    expect_ok(kw_compile_variant(opened, &problem, trial.variant, &trial.cubin, &err));
    kw_run run = {kw_problem_key(&problem), device, profile, "cold", "test", "tune", .bytes = 1, .checks = ""};
    if (profile) {
        expect_ok(kw_run_start(opened, &run, wanted, &err));
        expect_ok(kw_run_finish(opened, &run, &trial, &err));
    } else {
        expect_ok(kw_entries_write_build(opened, &run.key, trial.variant, &trial.cubin, &err));
    }
    kw_trial_free(&trial);
    json_decref(wanted);
    kw_script_close(problem.script);
    kw_store_close(opened);
}

static kw_device first_device(void)
{
    kw_device device;
    CUdevice handle;
    kw_error err;

    expect_ok(kw_device_find(0, &handle, &err));
    expect_ok(kw_device_describe(handle, &device, &err));
    return device;
}

void store_build(const char *database, const char *kernel, const char *shape, const char *settings, const char *arch)
{
    kw_device device = first_device();
    kw_error err;

    if (arch)
        expect_ok(kw_target_parse(arch, &device.target, &err));
    store(database, kernel, shape, settings, &device, NULL);
}

void store_winner(const char *database, const char *kernel, const char *shape, const char *settings,
                  const char *profile, const char *device_name)
{
    kw_device device = first_device();

    if (device_name)
        snprintf(device.name, sizeof device.name, "%s", device_name);
    store(database, kernel, shape, settings, &device, profile);
}

static float source_value(const pick *p, int page, int col)
{
    return (float)(p->salt * 1000 + page * PICK_COLS + col);
}

static int picked_page(const pick *p, int row)
{
    return (5 * row + p->salt) % PICK_PAGES;
}

void pick_open(pick *out, const kw_kernel *kernel, int rows, float scale, int salt)
{
    float source[PICK_PAGES * PICK_COLS];
    int picks[PICK_MOST_ROWS], visits[PICK_MOST_ROWS] = {0};
    kw_error err;

    *out = (pick){.rows = rows, .salt = salt, .scale = scale};
    for (int i = 0; i < PICK_PAGES * PICK_COLS; i++)
        source[i] = source_value(out, i / PICK_COLS, i % PICK_COLS);
    for (int row = 0; row < PICK_MOST_ROWS; row++)
        picks[row] = picked_page(out, row);
    out->args[0] = kw_tensor(out->source = device_copy(source, sizeof source));
    out->args[1] = kw_tensor(out->picks = device_copy(picks, sizeof picks));
    out->args[2] = kw_float(scale);
    out->args[3] = kw_tensor(out->out = device_copy(NULL, sizeof(float[PICK_MOST_ROWS][PICK_COLS])));
    out->args[4] = kw_tensor(out->visits = device_copy(visits, sizeof visits));
    out->args[5] = kw_named("rows", kw_int(rows));
    out->args[6] = kw_named("pages", kw_int(PICK_PAGES));
    out->call = (kw_call){.kernel = kernel, .args = out->args, .arg_count = 7};
    expect_ok(kw_call_workspace_bytes(&out->call, &out->call.workspace_bytes, &err));
    out->call.workspace = device_copy(NULL, sizeof(float[PICK_MOST_ROWS][PICK_COLS]));
}

bool pick_is_right(const pick *p, int runs)
{
    float out[PICK_MOST_ROWS][PICK_COLS];
    int visits[PICK_MOST_ROWS];
    bool right = true;

    device_read(out, p->out, sizeof out);
    device_read(visits, p->visits, sizeof visits);
    for (int row = 0; row < PICK_MOST_ROWS; row++) {
        right = right && visits[row] == (row < p->rows ? runs : 0);
        for (int col = 0; col < PICK_COLS && row < p->rows && runs > 0; col++)
            right = right && out[row][col] == p->scale * source_value(p, picked_page(p, row), col);
    }
    return right;
}

void pick_poison(const pick *p)
{
    device_poison(p->source, sizeof(float[PICK_PAGES][PICK_COLS]));
    device_poison(p->picks, sizeof(int[PICK_MOST_ROWS]));
    device_poison(p->out, sizeof(float[PICK_MOST_ROWS][PICK_COLS]));
    device_poison(p->call.workspace, sizeof(float[PICK_MOST_ROWS][PICK_COLS]));
}

void pick_close(pick *p)
{
    device_free(p->source);
    device_free(p->picks);
    device_free(p->out);
    device_free(p->visits);
    device_free(p->call.workspace);
}
