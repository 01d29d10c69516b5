/* Launches and transfers whose every value is worked out, and handing them to the driver. */
#ifndef KW_RUNTIME_WORK_H
#define KW_RUNTIME_WORK_H

#include "runtime/driver.h"

#include <kernwright.h>

/* A launch with its parameters in `buffer`, or else behind launch.params; or, with no function, a transfer. */
typedef struct kw_ready {
    kw_launch launch;
    const uint16_t *offsets; /* of each parameter in the buffer */
    char *buffer;
    size_t buffer_bytes;
} kw_ready;

/* How much room work needs. */
typedef struct kw_work_size {
    size_t items, words;
} kw_work_size;

/* In room that its owner provides. The items' buffers lie in `words`. */
typedef struct kw_work {
    kw_ready *items;
    uint64_t *words;
    kw_work_size used;
} kw_work;

/* Declares empty work on the stack, since a launch may not allocate. */
#define KW_LOCAL_WORK(name, size)                                                                                      \
    kw_ready name##_items[(size).items];                                                                               \
    uint64_t name##_words[(size).words + 1];                                                                           \
    kw_work name = {name##_items, name##_words, {0, 0}}

/* Gives the address of each parameter in the buffer. */
void kw_ready_point(const kw_ready *ready, void **params);

kw_status kw_ready_launch(const kw_ready *items, size_t count, CUstream stream, kw_error *err);

/* Whether a graph's node that was captured from `held` can be made to do `wanted`, and whether it does so already. */
bool kw_ready_is_like(const kw_ready *held, const kw_ready *wanted);
bool kw_ready_is_same(const kw_ready *held, const kw_ready *wanted);
CUresult kw_ready_update_node(const kw_ready *wanted, CUgraphExec executable, CUgraphNode node, CUcontext context);

#endif
