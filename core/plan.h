/* How a compiled variant is launched. docs/database.md gives the JSON. */
#ifndef KW_CORE_PLAN_H
#define KW_CORE_PLAN_H

#include "core/signature.h"

enum {
    KW_MAX_STEPS = 8,
    KW_MAX_PARAMS = 48,
    KW_MAX_REGIONS = 8,
    KW_REGION_ALIGN_BYTES = 256
};

typedef enum kw_param_kind {
    KW_PARAM_ARGUMENT, /* a tensor's address or a scalar's value */
    KW_PARAM_REGION,   /* the address of a region of the workspace */
    KW_PARAM_INT32,
    KW_PARAM_INT64
} kw_param_kind;

typedef struct kw_param {
    kw_param_kind kind;
    int position; /* of the argument or the region */
    int bytes;
    kw_expr value;
} kw_param;

/* One launch, before its expressions are evaluated. */
typedef struct kw_step {
    const char *function;
    kw_expr grid[3];
    unsigned block[3];
    unsigned cluster[3];
    unsigned smem_bytes;
    bool dependent; /* may start before the launch ahead of it ends; the kernel waits for that itself */
    int param_count;
    kw_param params[KW_MAX_PARAMS];
} kw_step;

typedef struct kw_plan {
    int step_count, region_count;
    kw_expr region_bytes[KW_MAX_REGIONS];
    json_t *json; /* owns the names */
    kw_step steps[];
} kw_plan;

/* Keeps a reference to `json`. A field that this release does not know is refused, since it may change the meaning. */
kw_status kw_plan_parse(json_t *json, const kw_signature *signature, kw_plan **out, kw_error *err);
void kw_plan_free(kw_plan *plan);

/* Lays out the workspace: where each region starts, and the total. */
kw_status kw_plan_workspace(const kw_plan *plan, const int64_t *values, uint64_t offsets[KW_MAX_REGIONS],
                            uint64_t *bytes, kw_error *err);

/* These evaluate one axis of a grid or all three, and refuse what is past CUDA's limits. */
kw_status kw_step_extent(const kw_step *step, int axis, const int64_t *values, unsigned *out, kw_error *err);
kw_status kw_step_grid(const kw_step *step, const int64_t *values, unsigned grid[3], kw_error *err);

/* Whether the plan can run at these values, within CUDA's grid limits and a cap on its workspace. */
kw_status kw_plan_fits(const kw_plan *plan, const int64_t *values, uint64_t max_workspace_bytes, kw_error *err);

#endif
