/*
 * Kernwright's runtime: open a database, resolve a shape key once, launch many times. For C11 and C++11 or later.
 *
 * libkernwright_rt loads what is stored. libkernwright has the same interface, and also compiles on a miss.
 * Link one of them. Neither needs CUDA's headers or libraries at build time.
 *
 * Every function may be called from any thread. A kw_graph serves one thread at a time; other handles are shared
 * freely. Option structs start with their size, so that they can grow: write `kw_runtime_options o = {sizeof o};`. A
 * NULL options pointer, and zero in any other field, mean the default.
 */
#ifndef KERNWRIGHT_H
#define KERNWRIGHT_H

#include <kernwright/status.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KW_API __attribute__((visibility("default")))

struct CUfunc_st;   /* CUfunction points at one */
struct CUstream_st; /* so do CUstream and cudaStream_t */

typedef struct kw_runtime kw_runtime;
typedef struct kw_kernel kw_kernel;
typedef struct kw_graph kw_graph;

/* The library's release, such as "0.1.0". */
KW_API const char *kw_version(void);

/* ---- Opening ---- */

typedef struct kw_runtime_options {
    size_t size;
    const char *database;    /* default: $KERNWRIGHT_DB, else kernwright/kernwright.db in the XDG cache folder */
    int read_only;           /* the file must exist, and libkernwright does not store what it compiles */
    const char *miss_folder; /* gets KERNEL.csv, the shapes that had no winner; default: $KERNWRIGHT_MISSES */
} kw_runtime_options;

/* Does not touch the GPU. libkernwright_rt always opens read-only. On failure *out is NULL, here and below. */
KW_API kw_status kw_runtime_open(const kw_runtime_options *options, kw_runtime **out, kw_error *err);

/*
 * Unloads every kernel that was resolved from it. First let their launches finish and destroy the graphs that hold
 * them; destroy a context of your own only afterwards.
 */
KW_API void kw_runtime_close(kw_runtime *runtime);

/*
 * A kernel's revision, dimensions and arguments as JSON, for language bindings; docs/database.md has the format.
 * The text lives as long as the runtime.
 */
KW_API kw_status kw_runtime_signature(kw_runtime *runtime, const char *kernel, const char **json, kw_error *err);

/* ---- Resolving ---- */

/* Where a resolved variant came from; docs/c-api.md has the order. Only a winner counts as tuned. */
typedef enum kw_origin {
    KW_ORIGIN_WINNER = 1,    /* timed for this key on this model of GPU, for the profile or else for "default" */
    KW_ORIGIN_UNTIMED = 2,   /* stored for this key: a build, another model's winner, or one that awaits new checks */
    KW_ORIGIN_NEIGHBOUR = 4, /* another bucket's winner: a near one, or a far one where nothing can be compiled */
    KW_ORIGIN_COMPILED = 8 /* libkernwright only: a shipped winner or the default, compiled now or on an earlier miss */
} kw_origin;

#define KW_FALLBACKS (~(unsigned)KW_ORIGIN_WINNER)

typedef struct kw_resolve_options {
    size_t size;
    const char *profile; /* default: "default" */
    unsigned forbid;     /* origins to pass over; KW_FALLBACKS accepts a winner alone */
    int has_device;      /* use `device`: the current context if it is on that device, else its primary context */
    int device;
    uint64_t max_borrowed_workspace_bytes; /* a neighbour that needs more is passed over; default 1 GiB */
    const char *variant; /* libkernwright: run this, as `--set` reads it, such as "splits=16", whatever is stored */
} kw_resolve_options;

/*
 * Finds the variant for a shape and loads it into the current context, or with none into device 0's primary context.
 * `kernel` is a name or, with libkernwright, the path of a script. `shape` is "tokens=8,heads=16", "8x16", or a key
 * as `autotune show` prints it. Never tunes, and is safe during stream capture.
 *
 * The handle belongs to the runtime. It is right for every allowed value of the run-time dimensions, and fastest in
 * its own bucket.
 *
 * The choice is made once for each key, context and set of options, so another size in its bucket needs no database.
 * Asking again for the very shape that made the choice does look whether the database has changed, without waiting.
 */
KW_API kw_status kw_kernel_resolve(kw_runtime *runtime, const char *kernel, const char *shape,
                                   const kw_resolve_options *options, const kw_kernel **out, kw_error *err);

/*
 * Resolves every key in a range of shapes, such as "tokens=1..512,heads=16", and compiles on all cores. Tunes nothing.
 * Afterwards, resolving those keys with the same options in the same context compiles nothing. At most 4096 keys.
 */
KW_API kw_status kw_runtime_prepare(kw_runtime *runtime, const char *kernel, const char *shapes,
                                    const kw_resolve_options *options, kw_error *err);

/* Makes every key choose again when it is next resolved, as is needed after tuning. Earlier handles stay valid. */
KW_API void kw_runtime_refresh(kw_runtime *runtime);

/* Owned by the library, which may add fields at its end. */
typedef struct kw_kernel_info {
    const char *name;
    const char *revision;
    const char *key;
    kw_origin origin;
    const char *profile;     /* that the variant was tuned for, or "" */
    const char *variant;     /* "splits=16,stages=2,..." */
    const char *passed_over; /* what could not be used and why, such as a damaged cubin or database; or "" */
    const char *plan;        /* JSON, as in docs/database.md */
    size_t function_count;
    struct CUfunc_st *const *functions; /* one for each launch of the plan, with its attributes already set */
} kw_kernel_info;

KW_API const kw_kernel_info *kw_kernel_describe(const kw_kernel *kernel);

/* ---- Launching ---- */

typedef enum kw_arg_kind {
    KW_ARG_TENSOR = 1,
    KW_ARG_INT = 2,
    KW_ARG_FLOAT = 3
} kw_arg_kind;

/* Make these with the functions below. */
typedef struct kw_arg {
    const char *name; /* NULL: the next argument in declared order, not counting optional ones */
    kw_arg_kind kind;
    int rank;               /* the length of `strides` */
    const int64_t *strides; /* in elements, one for each axis; NULL for a contiguous tensor */
    union {
        const void *data;
        int64_t integer;
        double real;
    } as;
} kw_arg;

static inline kw_arg kw_strided(const void *device_pointer, const int64_t *strides, int rank)
{
    kw_arg arg = {NULL, KW_ARG_TENSOR, rank, strides, {device_pointer}};
    return arg;
}

static inline kw_arg kw_tensor(const void *device_pointer)
{
    return kw_strided(device_pointer, NULL, 0);
}

static inline kw_arg kw_int(int64_t value)
{
    kw_arg arg = {NULL, KW_ARG_INT, 0, NULL, {NULL}};
    arg.as.integer = value;
    return arg;
}

static inline kw_arg kw_float(double value)
{
    kw_arg arg = {NULL, KW_ARG_FLOAT, 0, NULL, {NULL}};
    arg.as.real = value;
    return arg;
}

/* Any argument may be named. Optional arguments and run-time dimensions must be. */
static inline kw_arg kw_named(const char *name, kw_arg arg)
{
    arg.name = name;
    return arg;
}

/*
 * One use of a kernel. `args` holds its arguments and every run-time dimension, such as
 * kw_named("tokens", kw_int(8)). A scalar that has a default may be left out. This struct never grows: whatever a
 * later release lets a call say, it will say with a named argument.
 */
typedef struct kw_call {
    const kw_kernel *kernel;
    const kw_arg *args;
    size_t arg_count;
    void *workspace; /* 16-byte aligned, with any contents; not shared with a call that may run at the same time */
    size_t workspace_bytes;
} kw_call;

/* How much workspace the call needs. Reads only its kernel and its run-time dimensions. */
KW_API kw_status kw_call_workspace_bytes(const kw_call *call, size_t *out, kw_error *err);

/*
 * Checks the call, then launches it on `stream`, in the context that its kernel was resolved in. Does no locking,
 * allocation or synchronisation, so it can be captured. It launches nothing when a run-time dimension of 0 leaves
 * every output empty.
 */
KW_API kw_status kw_call_launch(const kw_call *call, struct CUstream_st *stream, kw_error *err);

/* Copies `bytes` from `from` to `to`, both on the GPU. Where `from` is NULL, it sets each 32 bits there to `word`. */
typedef struct kw_transfer {
    void *to;
    const void *from;
    size_t bytes;
    uint32_t word;
} kw_transfer;

/* What cuLaunchKernelEx needs for one launch. Owned by the library, which may add fields at its end. */
typedef struct kw_launch {
    struct CUfunc_st *function;
    unsigned grid[3], block[3], cluster[3];
    unsigned smem_bytes;
    int dependent; /* may be launched with programmatic stream serialization */
    int param_count;
    void **params;
    int cooperative;
    kw_transfer transfer; /* what to do instead where `function` is NULL: for a zeroed workspace, or a constant */
} kw_launch;

/* Checks the call, then shows each launch to `visit` instead of launching it. A launch lasts until `visit` returns. */
KW_API kw_status kw_call_expand(const kw_call *call, void (*visit)(void *user, const kw_launch *launch), void *user,
                                kw_error *err);

/* ---- Graphs ---- */

typedef struct kw_graph_options {
    size_t size;
    int no_cache; /* launch directly, with no CUDA graph; KERNWRIGHT_GRAPH=off does the same */
} kw_graph_options;

/* Each successful kw_graph_launch adds to one count. Owned by the graph; the library may add fields at its end. */
typedef struct kw_graph_counts {
    uint64_t hits;     /* replayed as it was */
    uint64_t updates;  /* replayed after changing some nodes */
    uint64_t rebuilds; /* built anew, the first time included */
    uint64_t direct;   /* no graph: caching is off, the stream is being captured, or there was nothing to launch */
} kw_graph_counts;

KW_API kw_status kw_graph_create(const kw_graph_options *options, kw_graph **out, kw_error *err);
KW_API void kw_graph_destroy(kw_graph *graph);

/*
 * Runs the calls in order, as one CUDA graph. They are compared with the last ones each time, so no pointer, size or
 * scalar is ever stale. All are checked before any runs, and their kernels must share one context.
 */
KW_API kw_status kw_graph_launch(kw_graph *graph, const kw_call *calls, size_t count, struct CUstream_st *stream,
                                 kw_error *err);

KW_API const kw_graph_counts *kw_graph_count(const kw_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
