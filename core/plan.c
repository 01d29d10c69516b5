#include "core/plan.h"

#include <inttypes.h>
#include <stdlib.h>

static kw_status malformed(const char *why, kw_error *err)
{
    return kw_fail(err, KW_ERROR_SCRIPT, "the launch plan is malformed, or from a newer release: %s", why);
}

static kw_status parse_param(const json_t *json, const kw_signature *signature, int region_count, kw_param *param,
                             kw_error *err)
{
    const json_t *value;

    if (json_object_size(json) != 1)
        return malformed("a parameter needs exactly one field", err);
    if ((value = json_object_get(json, "argument"))) {
        int position = json_is_string(value) ? kw_signature_find_arg(signature, json_string_value(value)) : -1;
        if (position < 0)
            return malformed("unknown argument", err);
        const kw_argument *arg = &signature->args[position];
        *param = (kw_param){KW_PARAM_ARGUMENT, position, arg->role == KW_ROLE_SCALAR ? arg->type->bytes : 8, {0}};
        return KW_OK;
    }
    if ((value = json_object_get(json, "region"))) {
        json_int_t position = json_integer_value(value);
        *param = (kw_param){KW_PARAM_REGION, (int)position, 8, {0}};
        bool known = json_is_integer(value) && position >= 0 && position < region_count;
        return known ? KW_OK : malformed("unknown workspace region", err);
    }
    if ((value = json_object_get(json, "i32")))
        *param = (kw_param){KW_PARAM_INT32, 0, 4, {0}};
    else if ((value = json_object_get(json, "i64")))
        *param = (kw_param){KW_PARAM_INT64, 0, 8, {0}};
    else
        return malformed("unknown kind of parameter", err);
    return kw_expr_parse(value, &signature->symbols, &param->value, err);
}

static kw_status parse_step(json_t *json, const kw_signature *signature, int region_count, kw_step *step, kw_error *err)
{
    json_t *grid[3], *params;
    json_error_t why;
    json_int_t block[3], cluster[3], smem_bytes;
    int dependent;

    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:s, s:[ooo], s:[III], s:[III], s:I, s:b, s:o}", "function",
                       &step->function, "grid", &grid[0], &grid[1], &grid[2], "block", &block[0], &block[1], &block[2],
                       "cluster", &cluster[0], &cluster[1], &cluster[2], "smem_bytes", &smem_bytes, "dependent",
                       &dependent, "params", &params) != 0)
        return malformed(why.text, err);
    if (smem_bytes < 0 || smem_bytes > INT32_MAX || !json_is_array(params) || json_array_size(params) > KW_MAX_PARAMS)
        return malformed(step->function, err);
    step->smem_bytes = (unsigned)smem_bytes;
    step->dependent = dependent;
    for (int axis = 0; axis < 3; axis++) {
        if (block[axis] < 1 || block[axis] > INT32_MAX || cluster[axis] < 1 || cluster[axis] > INT32_MAX)
            return malformed(step->function, err);
        step->block[axis] = (unsigned)block[axis];
        step->cluster[axis] = (unsigned)cluster[axis];
        KW_TRY(kw_expr_parse(grid[axis], &signature->symbols, &step->grid[axis], err));
    }
    while (step->param_count < (int)json_array_size(params)) {
        int i = step->param_count++;
        KW_TRY(parse_param(json_array_get(params, i), signature, region_count, &step->params[i], err));
    }
    return KW_OK;
}

kw_status kw_plan_parse(json_t *json, const kw_signature *signature, kw_plan **out, kw_error *err)
{
    json_t *steps, *regions;
    json_error_t why;
    kw_status status = KW_OK;

    *out = NULL;
    if (json_unpack_ex(json, &why, JSON_STRICT, "{s:o, s:o}", "launches", &steps, "workspace", &regions) != 0)
        return malformed(why.text, err);
    size_t step_count = json_array_size(steps);
    if (step_count < 1 || step_count > KW_MAX_STEPS || !json_is_array(regions) ||
        json_array_size(regions) > KW_MAX_REGIONS)
        return malformed("wrong number of launches or workspace regions", err);

    kw_plan *plan = calloc(1, sizeof *plan + step_count * sizeof *plan->steps);
    if (!plan)
        return kw_fail_memory(err);
    plan->json = json_incref(json);
    plan->step_count = (int)step_count;
    plan->region_count = (int)json_array_size(regions);
    for (int i = 0; status == KW_OK && i < plan->region_count; i++)
        status = kw_expr_parse(json_array_get(regions, i), &signature->symbols, &plan->region_bytes[i], err);
    for (int i = 0; status == KW_OK && i < plan->step_count; i++)
        status = parse_step(json_array_get(steps, i), signature, plan->region_count, &plan->steps[i], err);
    if (status == KW_OK)
        *out = plan;
    else
        kw_plan_free(plan);
    return status;
}

void kw_plan_free(kw_plan *plan)
{
    if (!plan)
        return;
    for (int i = 0; i < plan->region_count; i++)
        kw_expr_free(&plan->region_bytes[i]);
    for (int i = 0; i < plan->step_count; i++) {
        kw_step *step = &plan->steps[i];
        for (int axis = 0; axis < 3; axis++)
            kw_expr_free(&step->grid[axis]);
        for (int j = 0; j < step->param_count; j++)
            kw_expr_free(&step->params[j].value);
    }
    json_decref(plan->json);
    free(plan);
}

kw_status kw_plan_workspace(const kw_plan *plan, const int64_t *values, uint64_t offsets[KW_MAX_REGIONS],
                            uint64_t *bytes, kw_error *err)
{
    *bytes = 0;
    for (int i = 0; i < plan->region_count; i++) {
        int64_t size;
        if (!kw_expr_evaluate(&plan->region_bytes[i], values, &size) || size < 0 || size > INT64_C(1) << 48)
            return kw_fail(err, KW_ERROR_INPUT, "at this shape the workspace's size is negative or over 2^48 bytes");
        offsets[i] = (*bytes + KW_REGION_ALIGN_BYTES - 1) & ~(uint64_t)(KW_REGION_ALIGN_BYTES - 1);
        *bytes = offsets[i] + (uint64_t)size;
    }
    return KW_OK;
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
