/* How a compiled variant is launched. docs/database.md gives the JSON. */
#ifndef KW_CORE_PLAN_H
#define KW_CORE_PLAN_H

#include "core/field.h"

enum {
    KW_MAX_STEPS = 8,
    KW_MAX_PARAMS = 48,
    KW_MAX_CONSTANTS = 8,
    KW_MAX_REGIONS = 8,
    KW_REGION_ALIGN_BYTES = 256
};

/* A __constant__ variable that is set before a launch: to a tensor's contents, or else to the field's value. */
typedef struct kw_constant {
    const char *name, *symbol;
    kw_field field;
    bool is_tensor;
    kw_expr tensor_bytes;
} kw_constant;

/* One launch, before its expressions are evaluated. */
typedef struct kw_step {
    kw_field *fields;
    kw_expr grid[3];
    const char *function, *symbol; /* as the script names it, and as the cubin does */
    unsigned block[3];
    unsigned cluster[3];
    kw_expr smem_bytes;
    bool dependent; /* may start before the launch ahead of it ends; the kernel waits for that itself */
    bool cooperative;
    int param_count, field_count, constant_count;
    int param_bytes[KW_MAX_PARAMS];
    kw_constant constants[KW_MAX_CONSTANTS];
} kw_step;

typedef struct kw_plan {
    int step_count, region_count;
    unsigned zeroed; /* a bit for each region that every call clears first */
    kw_expr region_bytes[KW_MAX_REGIONS];
    json_t *json; /* owns the names */
    kw_step steps[];
} kw_plan;

/*
 * A plan's "linkage" holds what only the compiler knows of the names in it: mangled symbols, and the places and types
 * of members and literals. A cubin's plan has it, where any is needed. Another plan for the same cubin adopts it.
 */
const char *kw_plan_symbol(const json_t *plan, const char *name);
void kw_plan_adopt_linkage(json_t *plan, const json_t *cubins_plan);

/* Keeps a reference to `json`. A field that this release does not know is refused, since it may change the meaning. */
kw_status kw_plan_parse(json_t *json, const kw_signature *signature, kw_plan **out, kw_error *err);
void kw_plan_free(kw_plan *plan);

/* Negative if it cannot be evaluated. A zeroed region is a whole number of 4-byte words. */
int64_t kw_plan_region_bytes(const kw_plan *plan, int region, const int64_t *values);

/* Lays out the workspace: where each region starts, and the total. */
kw_status kw_plan_workspace(const kw_plan *plan, const int64_t *values, uint64_t offsets[KW_MAX_REGIONS],
                            uint64_t *bytes, kw_error *err);

/* These evaluate one axis of a grid or all three, and refuse what is past CUDA's limits. */
kw_status kw_step_extent(const kw_step *step, int axis, const int64_t *values, unsigned *out, kw_error *err);
kw_status kw_step_grid(const kw_step *step, const int64_t *values, unsigned grid[3], kw_error *err);

/* Its dynamic shared memory. Negative if that cannot be evaluated. */
int64_t kw_step_smem_bytes(const kw_step *step, const int64_t *values);

/* Whether the plan can run at these values, within CUDA's grid limits and a cap on its workspace. */
kw_status kw_plan_fits(const kw_plan *plan, const int64_t *values, uint64_t max_workspace_bytes, kw_error *err);

#endif
