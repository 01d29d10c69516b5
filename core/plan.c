#include "core/plan.h"

#include "core/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_REGION_BYTES (INT64_C(1) << 48)

enum {
    MAX_PATH_BYTES = 1024
};

static const json_t *linkage_of(const json_t *plan, const char *name)
{
    return json_object_get(json_object_get(plan, "linkage"), name);
}

const char *kw_plan_symbol(const json_t *plan, const char *name)
{
    const char *symbol = kw_json_string(linkage_of(plan, name), "symbol");
    return *symbol ? symbol : name;
}

void kw_plan_adopt_linkage(json_t *plan, const json_t *cubins_plan)
{
    json_t *linkage = json_object_get(cubins_plan, "linkage");

    if (linkage)
        json_object_set(plan, "linkage", linkage);
}

/* A slot is named by its parameter's number and the way to the member, as in "2.extents[1]". */
static const json_t *find_slot(const json_t *slots, int param, const char *member)
{
    char path[MAX_PATH_BYTES];

    snprintf(path, sizeof path, "%d%s", param, member);
    return json_object_get(slots, path);
}

static kw_status add_field(json_t *json, const json_t *slot, kw_field_scope scope, int param, kw_step *step,
                           kw_error *err)
{
    kw_field *field = &step->fields[step->field_count++];

    KW_TRY(kw_field_parse(json, slot, scope, field, err));
    field->param = param;
    if (step->param_bytes[param] == 0)
        step->param_bytes[param] = field->bytes;
    return field->offset + field->bytes <= step->param_bytes[param] ? KW_OK : kw_fail_plan(err, "a member's place");
}

static kw_status parse_param(json_t *json, const json_t *slots, kw_field_scope scope, int param, kw_step *step,
                             kw_error *err)
{
    json_t *members = json_object_get(json, "struct"), *value;
    const json_t *slot = find_slot(slots, param, "");
    const char *member;

    if (!members)
        return add_field(json, slot, scope, param, step, err);
    json_int_t bytes = kw_json_integer(slot, "bytes");
    if (json_object_size(json) != 1 || bytes < 1 || bytes > KW_MAX_PARAM_BYTES)
        return kw_fail_plan(err, "a struct's size");
    step->param_bytes[param] = (int)bytes;
    json_object_foreach (members, member, value) {
        if (!(slot = find_slot(slots, param, member)))
            return kw_fail_plan(err, "a member's place");
        KW_TRY(add_field(value, slot, scope, param, step, err));
    }
    return KW_OK;
}

static kw_status parse_params(const json_t *plan, json_t *params, kw_field_scope scope, kw_step *step, kw_error *err)
{
    const json_t *slots = json_object_get(linkage_of(plan, step->function), "slots");
    size_t i, most_fields = 1;
    json_t *param;

    json_array_foreach (params, i, param)
        most_fields += 1 + json_object_size(json_object_get(param, "struct"));
    if (!json_is_array(params) || json_array_size(params) > KW_MAX_PARAMS)
        return kw_fail_plan(err, step->function);
    if (!(step->fields = calloc(most_fields, sizeof *step->fields)))
        return kw_fail_memory(err);
    step->param_count = (int)json_array_size(params);
    json_array_foreach (params, i, param)
        KW_TRY(parse_param(param, slots, scope, (int)i, step, err));
    return KW_OK;
}

static kw_status parse_constant(const json_t *plan, json_t *json, kw_field_scope scope, kw_constant *out, kw_error *err)
{
    json_t *value, *bytes = NULL;
    json_error_t why;

    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:s, s:o, s?o}", "name", &out->name, "value", &value, "tensor_bytes",
                       &bytes) != 0)
        return kw_fail_plan(err, why.text);
    out->symbol = kw_plan_symbol(plan, out->name);
    out->is_tensor = bytes != NULL;
    const json_t *slot = find_slot(json_object_get(linkage_of(plan, out->name), "slots"), 0, "");
    KW_TRY(kw_field_parse(value, slot, scope, &out->field, err));
    if (out->field.map || out->field.bytes % 4)
        return kw_fail_plan(err, out->name);
    return bytes ? kw_expr_parse(bytes, &scope.signature->symbols, &out->tensor_bytes, err) : KW_OK;
}

static kw_status parse_step(const json_t *plan, json_t *json, kw_field_scope scope, kw_step *step, kw_error *err)
{
    const kw_symbols *symbols = &scope.signature->symbols;
    json_t *grid[3], *smem_bytes, *params, *constants = NULL;
    json_error_t why;
    json_int_t block[3], cluster[3];
    int dependent, cooperative = 0;

    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:s, s:[ooo], s:[III], s:[III], s:o, s:b, s:o, s?b, s?o}", "function",
                       &step->function, "grid", &grid[0], &grid[1], &grid[2], "block", &block[0], &block[1], &block[2],
                       "cluster", &cluster[0], &cluster[1], &cluster[2], "smem_bytes", &smem_bytes, "dependent",
                       &dependent, "params", &params, "cooperative", &cooperative, "constants", &constants) != 0)
        return kw_fail_plan(err, why.text);
    if (json_integer_value(smem_bytes) < 0 || json_integer_value(smem_bytes) > INT32_MAX ||
        (constants && !json_is_array(constants)) || json_array_size(constants) > KW_MAX_CONSTANTS)
        return kw_fail_plan(err, step->function);
    step->symbol = kw_plan_symbol(plan, step->function);
    step->dependent = dependent;
    step->cooperative = cooperative;
    KW_TRY(kw_expr_parse(smem_bytes, symbols, &step->smem_bytes, err));
    for (int axis = 0; axis < 3; axis++) {
        if (block[axis] < 1 || block[axis] > INT32_MAX || cluster[axis] < 1 || cluster[axis] > INT32_MAX)
            return kw_fail_plan(err, step->function);
        step->block[axis] = (unsigned)block[axis];
        step->cluster[axis] = (unsigned)cluster[axis];
        KW_TRY(kw_expr_parse(grid[axis], symbols, &step->grid[axis], err));
    }
    while (step->constant_count < (int)json_array_size(constants)) {
        int i = step->constant_count++;
        KW_TRY(parse_constant(plan, json_array_get(constants, (size_t)i), scope, &step->constants[i], err));
    }
    return parse_params(plan, params, scope, step, err);
}

static kw_status parse_regions(const json_t *regions, const json_t *zeroed, const kw_symbols *symbols, kw_plan *plan,
                               kw_error *err)
{
    const json_t *entry;
    size_t i;

    json_array_foreach (regions, i, entry)
        KW_TRY(kw_expr_parse(entry, symbols, &plan->region_bytes[i], err));
    json_array_foreach (zeroed, i, entry) {
        if (!json_is_integer(entry) || (uint64_t)json_integer_value(entry) >= json_array_size(regions))
            return kw_fail_plan(err, "unknown workspace region");
        plan->zeroed |= 1u << json_integer_value(entry);
    }
    return KW_OK;
}

kw_status kw_plan_parse(json_t *json, const kw_signature *signature, kw_plan **out, kw_error *err)
{
    json_t *steps, *regions, *zeroed = NULL, *linkage;
    json_error_t why;

    *out = NULL;
    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:o, s:o, s?o, s?o}", "launches", &steps, "workspace", &regions,
                       "zeroed", &zeroed, "linkage", &linkage) != 0)
        return kw_fail_plan(err, why.text);
    size_t step_count = json_array_size(steps);
    if (step_count < 1 || step_count > KW_MAX_STEPS || !json_is_array(regions) ||
        json_array_size(regions) > KW_MAX_REGIONS || (zeroed && !json_is_array(zeroed)))
        return kw_fail_plan(err, "wrong number of launches or workspace regions");

    kw_plan *plan = calloc(1, sizeof *plan + step_count * sizeof *plan->steps);
    if (!plan)
        return kw_fail_memory(err);
    plan->json = json_incref(json);
    plan->step_count = (int)step_count;
    plan->region_count = (int)json_array_size(regions);
    const kw_field_scope scope = {signature, plan->region_count};
    kw_status status = parse_regions(regions, zeroed, &signature->symbols, plan, err);
    for (int i = 0; status == KW_OK && i < plan->step_count; i++)
        status = parse_step(json, json_array_get(steps, i), scope, &plan->steps[i], err);
    if (status == KW_OK)
        *out = plan;
    else
        kw_plan_free(plan);
    return status;
}

static void free_step(kw_step *step)
{
    for (int axis = 0; axis < 3; axis++)
        kw_expr_free(&step->grid[axis]);
    kw_expr_free(&step->smem_bytes);
    for (int i = 0; i < step->field_count; i++)
        kw_field_free(&step->fields[i]);
    free(step->fields);
    for (int i = 0; i < step->constant_count; i++) {
        kw_field_free(&step->constants[i].field);
        kw_expr_free(&step->constants[i].tensor_bytes);
    }
}

void kw_plan_free(kw_plan *plan)
{
    if (!plan)
        return;
    for (int i = 0; i < plan->region_count; i++)
        kw_expr_free(&plan->region_bytes[i]);
    for (int i = 0; i < plan->step_count; i++)
        free_step(&plan->steps[i]);
    json_decref(plan->json);
    free(plan);
}

int64_t kw_plan_region_bytes(const kw_plan *plan, int region, const int64_t *values)
{
    int64_t bytes;

    if (!kw_expr_evaluate(&plan->region_bytes[region], values, &bytes) || bytes < 0 || bytes > MOST_REGION_BYTES)
        return -1;
    return plan->zeroed >> region & 1 ? (bytes + 3) & ~INT64_C(3) : bytes;
}

kw_status kw_plan_workspace(const kw_plan *plan, const int64_t *values, uint64_t offsets[KW_MAX_REGIONS],
                            uint64_t *bytes, kw_error *err)
{
    *bytes = 0;
    for (int i = 0; i < plan->region_count; i++) {
        int64_t size = kw_plan_region_bytes(plan, i, values);
        if (size < 0)
            return kw_fail(err, KW_ERROR_INPUT, "at this shape the workspace's size is negative or over 2^48 bytes");
        offsets[i] = (*bytes + KW_REGION_ALIGN_BYTES - 1) & ~(uint64_t)(KW_REGION_ALIGN_BYTES - 1);
        *bytes = offsets[i] + (uint64_t)size;
    }
    return KW_OK;
}

int64_t kw_step_smem_bytes(const kw_step *step, const int64_t *values)
{
    int64_t bytes;
    return kw_expr_evaluate(&step->smem_bytes, values, &bytes) ? bytes : -1;
}

kw_status kw_step_extent(const kw_step *step, int axis, const int64_t *values, unsigned *out, kw_error *err)
{
    int64_t blocks, most = axis == 0 ? INT32_MAX : UINT16_MAX;

    if (!kw_expr_evaluate(&step->grid[axis], values, &blocks) || blocks < 0 || blocks > most)
        return kw_fail(err, KW_ERROR_INPUT, "at this shape the grid of %s is outside 0 to %" PRId64 " on axis %c",
                       step->function, most, "xyz"[axis]);
    *out = (unsigned)blocks;
    return KW_OK;
}

kw_status kw_step_grid(const kw_step *step, const int64_t *values, unsigned grid[3], kw_error *err)
{
    for (int axis = 0; axis < 3; axis++)
        KW_TRY(kw_step_extent(step, axis, values, &grid[axis], err));
    return KW_OK;
}

kw_status kw_plan_fits(const kw_plan *plan, const int64_t *values, uint64_t max_workspace_bytes, kw_error *err)
{
    uint64_t offsets[KW_MAX_REGIONS], bytes;
    unsigned grid[3];

    KW_TRY(kw_plan_workspace(plan, values, offsets, &bytes, err));
    if (bytes > max_workspace_bytes)
        return kw_fail(err, KW_ERROR_INPUT, "it needs %" PRIu64 " bytes of workspace, and the cap is %" PRIu64, bytes,
                       max_workspace_bytes);
    for (int i = 0; i < plan->step_count; i++)
        KW_TRY(kw_step_grid(&plan->steps[i], values, grid, err));
    return KW_OK;
}
