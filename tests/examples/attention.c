/*
 * Loads tuned sparse attention by shape key with libkernwright_rt, runs it through one kw_graph, and checks it.
 *
 *     autotune --shape tokens=8,heads=16,topk=2048
 *     attention [COUNTS]
 *
 * It runs 8 full rows of scattered slots, and then a workload for each line of COUNTS. A line gives the valid count of
 * up to 64 rows; each row is a run of consecutive slots, then -1.
 */
#include "example.h"

enum {
    HEADS = 16,
    TOPK = 2048,
    PAGES = 512,
    SLOTS = PAGES * 64,
    MOST_TOKENS = 64
};

#define SCALE 0.1352337788608801
#define BOUND 6e-3

static float cache[SLOTS * WIDTH], queries[MOST_TOKENS * HEADS * WIDTH], lse[MOST_TOKENS * HEADS];
static uint16_t out[MOST_TOKENS * HEADS * LATENT];
static int indices[MOST_TOKENS][TOPK];

static const kw_kernel_info *attend(kw_runtime *runtime, kw_graph *graph, const uint16_t *q, const uint16_t *kv,
                                    int tokens)
{
    static const int64_t q_strides[] = {HEADS * WIDTH, WIDTH, 1}, kv_strides[] = {64 * WIDTH, WIDTH, 1};
    void *rows = allocate(sizeof indices), *device_out = allocate(sizeof out), *device_lse = allocate(sizeof lse);
    const kw_arg args[] = {
        kw_strided(q, q_strides, 3),
        kw_strided(q + LATENT, q_strides, 3),
        kw_strided(kv, kv_strides, 3),
        kw_strided(kv + LATENT, kv_strides, 3),
        kw_tensor(rows),
        kw_float(SCALE),
        kw_tensor(device_out),
        kw_tensor(device_lse),
        kw_named("tokens", kw_int(tokens)),
        kw_named("pages", kw_int(PAGES)),
    };
    kw_call call = {.args = args, .arg_count = sizeof args / sizeof *args};
    char shape[64];

    snprintf(shape, sizeof shape, "tokens=%d,heads=%d,topk=%d", tokens, HEADS, TOPK);
    KW(kw_kernel_resolve(runtime, "sparse_attention", shape, NULL, &call.kernel, &error));
    KW(kw_call_workspace_bytes(&call, &call.workspace_bytes, &error));
    call.workspace = allocate(call.workspace_bytes);

    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)rows, indices, sizeof indices, NULL));
    CUDA(cuMemsetD8Async((CUdeviceptr)device_out, 0xFF, sizeof out, NULL));
    KW(kw_graph_launch(graph, &call, 1, NULL, &error));
    CUDA(cuMemcpyDtoHAsync(out, (CUdeviceptr)device_out, sizeof out, NULL));
    CUDA(cuMemcpyDtoHAsync(lse, (CUdeviceptr)device_lse, sizeof lse, NULL));
    CUDA(cuStreamSynchronize(NULL));

    void *const used[] = {rows, device_out, device_lse, call.workspace};
    for (size_t i = 0; i < sizeof used / sizeof *used; i++)
        CUDA(cuMemFree((CUdeviceptr)used[i]));
    return kw_kernel_describe(call.kernel);
}

static double worst_row_error(int tokens)
{
    double worst = 0, want[LATENT];
    float got[LATENT];

    for (int i = 0; i < tokens * HEADS; i++) {
        const host_row row = {queries + (size_t)i * WIDTH, cache, SLOTS, WIDTH,
                              indices[i / HEADS],          TOPK,  SCALE, -INFINITY};
        bool log_is_right = logs_agree(lse[i], host_attention(&row, want));
        for (int j = 0; j < LATENT; j++)
            got[j] = from_bf16(out[i * LATENT + j]);
        double relative = row_error(got, want);
        worst = log_is_right && !isnan(relative) ? fmax(worst, relative) : INFINITY;
    }
    return worst;
}

/* Returns the number of rows, or 0 at the end. */
static int read_workload(FILE *file)
{
    char line[1024], *end;
    int tokens = 0;

    while (tokens == 0 && file && fgets(line, sizeof line, file)) {
        for (char *at = line; tokens < MOST_TOKENS; at = end, tokens++) {
            long count = strtol(at, &end, 10);
            if (end == at)
                break;
            for (int i = 0; i < TOPK; i++)
                indices[tokens][i] = i < count ? 64 * (1 + tokens * 37 % (PAGES - 33)) + i : -1;
        }
    }
    return tokens;
}

int main(int argc, char **argv)
{
    FILE *counts = argc > 1 ? fopen(argv[1], "r") : NULL;
    kw_runtime *runtime;
    kw_graph *graph;
    double worst = 0;
    int workloads = 0;

    check(argc == 1 || counts, "cannot read the file of counts");
    KW(kw_runtime_open(NULL, &runtime, &error));
    KW(kw_graph_create(NULL, &graph, &error));
    enter_gpu();
    uint16_t *kv = make_tensor(cache, (size_t)SLOTS * WIDTH, 1),
             *q = make_tensor(queries, (size_t)MOST_TOKENS * HEADS * WIDTH, 2);

    for (int i = 0; i < 8 * TOPK; i++)
        indices[i / TOPK][i % TOPK] = (int)(i * 12347L % SLOTS);
    for (int tokens = 8; tokens > 0; tokens = read_workload(counts), workloads++) {
        const kw_kernel_info *info = attend(runtime, graph, q, kv, tokens);
        double relative = worst_row_error(tokens);
        printf("%s, %s: worst row error %.2e\n", info->key, info->origin == KW_ORIGIN_WINNER ? "tuned" : "a fallback",
               relative);
        worst = fmax(worst, relative);
    }
    printf("%d workloads, worst row error %.2e, bound %.0e; %d graph updates, %d rebuilds\n", workloads, worst, BOUND,
           (int)kw_graph_count(graph)->updates, (int)kw_graph_count(graph)->rebuilds);

    kw_graph_destroy(graph);
    kw_runtime_close(runtime);
    CUDA(cuMemFree((CUdeviceptr)q));
    CUDA(cuMemFree((CUdeviceptr)kv));
    if (counts)
        fclose(counts);
    return worst <= BOUND ? 0 : 1;
}
