/*
 * One decode step in one CUDA graph: the indexer chooses each row's slots, and sparse attention reads them. The lengths
 * live on the GPU, so the graph is replayed unchanged as they grow. Each step is checked on the host.
 *
 *     autotune indexer --shape rows=2,width=160
 *     autotune --shape tokens=2,heads=16,topk=2048
 *     decode
 */
#include "example.h"

enum {
    ROWS = 2,
    HEADS = 16,
    TOPK = 2048,
    TABLE_WIDTH = 160,
    PAGES = ROWS * TABLE_WIDTH,
    SLOTS = PAGES * 64,
    INDEX_HEADS = 64,
    INDEX_WIDTH = 128
};

#define SCALE 0.1352337788608801

typedef struct index_page {
    uint8_t keys[64][INDEX_WIDTH];
    float scales[64];
} index_page;

static index_page index_cache[PAGES];
static uint8_t index_queries[ROWS][INDEX_HEADS][INDEX_WIDTH];
static float weights[ROWS][INDEX_HEADS], cache[SLOTS * WIDTH], queries[ROWS * HEADS * WIDTH];
static int table[ROWS][TABLE_WIDTH], lengths[ROWS], indices[ROWS][TOPK];
static uint16_t out[ROWS * HEADS * LATENT];

/* The indexer's inputs are -1, 0 and 1 in e4m3, so that its sums are exact and the host's choice must be the same. */
static uint8_t random_code(uint64_t *seed)
{
    float value = random_normal(seed);
    return value > 0.5f ? 0x38 : value < -0.5f ? 0xB8 : 0;
}

static int value_of(uint8_t code)
{
    return code == 0 ? 0 : code == 0x38 ? 1 : -1;
}

static void make_indexer_inputs(void)
{
    uint64_t seed = 3;

    for (int slot = 0; slot < SLOTS; slot++) {
        for (int i = 0; i < INDEX_WIDTH; i++)
            index_cache[slot / 64].keys[slot % 64][i] = random_code(&seed);
        index_cache[slot / 64].scales[slot % 64] = (float)(1 + slot % 3);
    }
    for (int head = 0; head < ROWS * INDEX_HEADS; head++) {
        for (int i = 0; i < INDEX_WIDTH; i++)
            index_queries[head / INDEX_HEADS][head % INDEX_HEADS][i] = random_code(&seed);
        weights[head / INDEX_HEADS][head % INDEX_HEADS] = roundf(4 * random_normal(&seed));
    }
    for (int i = 0; i < PAGES; i++)
        table[i / TABLE_WIDTH][i % TABLE_WIDTH] = i * 77 % PAGES;
}

/* A number that is larger for a better position: its score, and then how early it is. */
static double merit(int row, int position)
{
    const index_page *page = &index_cache[table[row][position / 64]];
    double score = 0;

    for (int head = 0; head < INDEX_HEADS; head++) {
        int dot = 0;
        for (int i = 0; i < INDEX_WIDTH; i++)
            dot += value_of(index_queries[row][head][i]) * value_of(page->keys[position % 64][i]);
        score += (double)weights[row][head] * (dot > 0 ? dot : 0);
    }
    return score * page->scales[position % 64] - (double)position / SLOTS;
}

static void check_choice(int row)
{
    static bool is_chosen[SLOTS];
    int wanted = lengths[row] < TOPK ? lengths[row] : TOPK, found = 0;
    double worst_chosen = INFINITY, best_left = -INFINITY;

    memset(is_chosen, 0, sizeof is_chosen);
    for (int i = 0; i < TOPK; i++) {
        check(i < wanted ? indices[row][i] >= 0 && indices[row][i] < SLOTS : indices[row][i] == -1, "a bad slot");
        if (i < wanted)
            is_chosen[indices[row][i]] = true;
    }
    for (int position = 0; position < lengths[row]; position++) {
        if (is_chosen[table[row][position / 64] * 64 + position % 64])
            found++, worst_chosen = fmin(worst_chosen, merit(row, position));
        else
            best_left = fmax(best_left, merit(row, position));
    }
    check(found == wanted && best_left < worst_chosen, "the indexer did not choose the best slots");
}

static void check_attention(int row)
{
    double want[LATENT];
    float got[LATENT];

    for (int i = row * HEADS; i < (row + 1) * HEADS; i++) {
        const host_row head = {queries + (size_t)i * WIDTH, cache, SLOTS, WIDTH, indices[row], TOPK, SCALE, -INFINITY};
        host_attention(&head, want);
        for (int j = 0; j < LATENT; j++)
            got[j] = from_bf16(out[i * LATENT + j]);
        check(row_error(got, want) <= 6e-3, "the attention is wrong");
    }
}

static void prepare(kw_runtime *runtime, const char *kernel, const char *shape, kw_call *call)
{
    KW(kw_kernel_resolve(runtime, kernel, shape, NULL, &call->kernel, &error));
    KW(kw_call_workspace_bytes(call, &call->workspace_bytes, &error));
    call->workspace = allocate(call->workspace_bytes);
}

#define ON_GPU(array) kw_tensor(upload(allocate(sizeof(array)), array, sizeof(array)))

int main(void)
{
    static const int64_t q_strides[] = {HEADS * WIDTH, WIDTH, 1}, kv_strides[] = {64 * WIDTH, WIDTH, 1};
    static const int steps[] = {1, TOPK - 1, TOPK, TOPK + 1, 5000, TABLE_WIDTH * 64};
    kw_runtime *runtime;
    kw_graph *graph;

    enter_gpu();
    make_indexer_inputs();
    const uint16_t *kv = make_tensor(cache, (size_t)SLOTS * WIDTH, 1);
    const uint16_t *q = make_tensor(queries, (size_t)ROWS * HEADS * WIDTH, 2);
    void *gpu_lengths = allocate(sizeof lengths), *gpu_indices = allocate(sizeof indices),
         *gpu_out = allocate(sizeof out);

    const kw_arg choose[] = {
        ON_GPU(index_queries),
        ON_GPU(index_cache),
        ON_GPU(weights),
        kw_tensor(gpu_lengths),
        ON_GPU(table),
        kw_tensor(gpu_indices),
        kw_named("rows", kw_int(ROWS)),
        kw_named("width", kw_int(TABLE_WIDTH)),
        kw_named("pages", kw_int(PAGES)),
    };
    const kw_arg attend[] = {
        kw_strided(q, q_strides, 3),
        kw_strided(q + LATENT, q_strides, 3),
        kw_strided(kv, kv_strides, 3),
        kw_strided(kv + LATENT, kv_strides, 3),
        kw_tensor(gpu_indices),
        kw_float(SCALE),
        kw_tensor(gpu_out),
        kw_tensor(allocate(sizeof(float) * ROWS * HEADS)),
        kw_named("tokens", kw_int(ROWS)),
        kw_named("pages", kw_int(PAGES)),
    };
    kw_call calls[] = {
        {.args = choose, .arg_count = sizeof choose / sizeof *choose},
        {.args = attend, .arg_count = sizeof attend / sizeof *attend},
    };
    KW(kw_runtime_open(NULL, &runtime, &error));
    prepare(runtime, "indexer", "rows=2,width=160", &calls[0]);
    prepare(runtime, "sparse_attention", "tokens=2,heads=16,topk=2048", &calls[1]);
    KW(kw_graph_create(NULL, &graph, &error));

    for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        lengths[0] = steps[step], lengths[1] = steps[step] / 2 + 1;
        upload(gpu_lengths, lengths, sizeof lengths);
        KW(kw_graph_launch(graph, calls, 2, NULL, &error));

        download(indices, gpu_indices, sizeof indices);
        download(out, gpu_out, sizeof out);
        for (int row = 0; row < ROWS; row++)
            check_choice(row), check_attention(row);
        printf("lengths %d and %d: right\n", lengths[0], lengths[1]);
    }
    printf("%d graph updates, %d rebuilds\n", (int)kw_graph_count(graph)->updates,
           (int)kw_graph_count(graph)->rebuilds);
    kw_graph_destroy(graph);
    kw_runtime_close(runtime);
    return 0;
}
