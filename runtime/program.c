#include "runtime/program.h"

#include "runtime/fit.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a 4-byte parameter is the low half of its 8-byte slot");

/* A launch with the wrong parameters would run on garbage, and the driver would not say so. */
static kw_status place_params(CUfunction function, const kw_step *step, kw_recipe *recipe, kw_error *err)
{
    size_t offset, bytes;

    for (int i = 0; i < step->param_count; i++) {
        if (kw_cu.FuncGetParamInfo(function, (size_t)i, &offset, &bytes) != CUDA_SUCCESS)
            return kw_fail(err, KW_ERROR_SCRIPT, "%s takes %d parameters, but the plan passes %d", step->function, i,
                           step->param_count);
        if (bytes != (size_t)step->params[i].bytes || offset + bytes > KW_MAX_PARAMS * sizeof(uint64_t))
            return kw_fail(err, KW_ERROR_SCRIPT,
                           "parameter %d of %s has %zu bytes, but the plan passes %d; a dimension arrives as an int, "
                           "and a stride or wide() as a long long",
                           i + 1, step->function, bytes, step->params[i].bytes);
        recipe->offsets[i] = (uint16_t)offset;
        recipe->bytes = offset + bytes;
    }
    return KW_OK;
}

static kw_status load_step(CUmodule module, const kw_plan *plan, const kw_step *step, CUfunction *function,
                           kw_error *err)
{
    if (kw_cu.ModuleGetFunction(function, module, step->function) != CUDA_SUCCESS)
        return kw_fail(err, KW_ERROR_SCRIPT, "the template has no extern \"C\" __global__ function \"%s\"",
                       step->function);
    KW_TRY(kw_cuda(kw_cu.FuncLoad(*function), "load the kernel", err));
    return kw_fit_step(plan, step, *function, err);
}

static kw_status make_recipe(const kw_step *step, CUfunction function, kw_recipe *recipe, kw_error *err)
{
    recipe->launch = (kw_launch){function, .smem_bytes = step->smem_bytes, .dependent = step->dependent,
                                 .param_count = step->param_count};
    for (int axis = 0; axis < 3; axis++) {
        const kw_expr *extent = &step->grid[axis];
        if (extent->op != KW_OP_CONSTANT || extent->value < 0 || extent->value > UINT16_MAX)
            recipe->varying_axes = axis + 1;
        recipe->launch.grid[axis] = (unsigned)extent->value;
        recipe->launch.block[axis] = step->block[axis];
        recipe->launch.cluster[axis] = step->cluster[axis];
    }
    KW_TRY(place_params(function, step, recipe, err));
    for (int i = 0; i < step->param_count; i++) {
        const kw_param *param = &step->params[i];
        uint8_t *source = &recipe->sources[recipe->offsets[i] / sizeof(uint64_t)];
        bool starts_word = recipe->offsets[i] % sizeof(uint64_t) == 0;
        if (starts_word && param->kind == KW_PARAM_ARGUMENT)
            *source = (uint8_t)(offsetof(kw_frame, args) / sizeof(uint64_t) + (size_t)param->position);
        else if (starts_word && param->kind == KW_PARAM_INT64 && param->value.op == KW_OP_SYMBOL)
            *source = (uint8_t)(offsetof(kw_frame, symbols) / sizeof(uint64_t) + (size_t)param->value.value);
        else
            recipe->computed |= UINT64_C(1) << i;
    }
    return KW_OK;
}

kw_status kw_program_open(CUmodule module, json_t *plan, const kw_signature *signature, kw_program *out, kw_error *err)
{
    kw_status status = KW_OK;

    *out = (kw_program){0};
    KW_TRY(kw_plan_parse(plan, signature, &out->plan, err));
    for (int i = 0; status == KW_OK && i < out->plan->step_count; i++) {
        status = load_step(module, out->plan, &out->plan->steps[i], &out->functions[i], err);
        if (status == KW_OK)
            status = make_recipe(&out->plan->steps[i], out->functions[i], &out->recipes[i], err);
    }
    if (status != KW_OK)
        kw_program_close(out);
    return status;
}

kw_status kw_program_check_complete(const kw_program *program, kw_error *err)
{
    size_t offset, bytes;

    for (int i = 0; i < program->plan->step_count; i++) {
        const kw_step *step = &program->plan->steps[i];
        if (kw_cu.FuncGetParamInfo(program->functions[i], (size_t)step->param_count, &offset, &bytes) == CUDA_SUCCESS)
            return kw_fail(err, KW_ERROR_SCRIPT, "%s takes more than the %d parameters that the plan passes",
                           step->function, step->param_count);
    }
    return KW_OK;
}

void kw_program_close(kw_program *program)
{
    kw_plan_free(program->plan);
    *program = (kw_program){0};
}

static kw_status prepare_step(const kw_step *step, const kw_recipe *recipe, const kw_frame *frame,
                              const uint64_t *offsets, kw_ready *ready, kw_error *err)
{
    ready->launch = recipe->launch;
    ready->recipe = recipe;
    for (int axis = 0; axis < recipe->varying_axes; axis++)
        KW_TRY(kw_step_extent(step, axis, frame->symbols, &ready->launch.grid[axis], err));
    for (size_t word = 0, count = (recipe->bytes + 7) / 8; word < count; word++)
        memcpy(&ready->buffer[word], (const char *)frame + recipe->sources[word] * sizeof(uint64_t), sizeof(uint64_t));
    for (uint64_t left = recipe->computed; left; left &= left - 1) {
        const int i = __builtin_ctzll(left);
        const kw_param *param = &step->params[i];
        char *place = (char *)ready->buffer + recipe->offsets[i];
        int64_t value;
        if (param->kind == KW_PARAM_REGION)
            value = (int64_t)(frame->workspace + offsets[param->position]);
        else if (param->kind == KW_PARAM_ARGUMENT)
            value = (int64_t)frame->args[param->position];
        else if (!kw_expr_evaluate(&param->value, frame->symbols, &value) ||
                 (param->kind == KW_PARAM_INT32 && value != (int32_t)value))
            return kw_fail(err, KW_ERROR_INPUT,
                           "at this shape parameter %d of %s overflows %d bits, or divides by zero", i + 1,
                           step->function, 8 * param->bytes);
        if (param->bytes == sizeof value) /* two copies of known sizes, so that neither is a call */
            memcpy(place, &value, sizeof value);
        else
            memcpy(place, &value, sizeof(int32_t));
    }
    return KW_OK;
}

kw_status kw_program_prepare(const kw_program *program, const kw_frame *frame, kw_ready *out, int *count, kw_error *err)
{
    const kw_plan *plan = program->plan;
    uint64_t offsets[KW_MAX_REGIONS], needed;

    *count = 0;
    KW_TRY(kw_plan_workspace(plan, frame->symbols, offsets, &needed, err));
    if (needed > frame->workspace_bytes)
        return kw_fail(err, KW_ERROR_INPUT, "the workspace has %" PRIu64 " bytes, and this call needs %" PRIu64,
                       frame->workspace_bytes, needed);
    if (needed > 0 && (!frame->workspace || frame->workspace % 16))
        return kw_fail(err, KW_ERROR_INPUT, "the workspace is %s", frame->workspace ? "not 16-byte aligned" : "null");

    for (int i = 0; i < plan->step_count; i++) {
        kw_ready *ready = &out[*count];
        KW_TRY(prepare_step(&plan->steps[i], &program->recipes[i], frame, offsets, ready, err));
        *count += ready->launch.grid[0] && ready->launch.grid[1] && ready->launch.grid[2];
    }
    return KW_OK;
}

static CUresult launch_one(const kw_ready *ready, CUstream stream)
{
    const kw_launch *launch = &ready->launch;
    CUlaunchAttribute attributes[2];
    unsigned count = 0;

    if (launch->dependent) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if ((launch->cluster[0] | launch->cluster[1] | launch->cluster[2]) > 1) {
        attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        attributes[count].value.clusterDim.x = launch->cluster[0];
        attributes[count].value.clusterDim.y = launch->cluster[1];
        attributes[count++].value.clusterDim.z = launch->cluster[2];
    }
    const CUlaunchConfig config = {
        launch->grid[0],  launch->grid[1],    launch->grid[2], launch->block[0], launch->block[1],
        launch->block[2], launch->smem_bytes, stream,          attributes,       count};
    return kw_cu.LaunchKernelEx(&config, launch->function, launch->params,
                                kw_ready_is_packed(ready) ? KW_READY_EXTRA(ready) : NULL);
}

kw_status kw_ready_launch(const kw_ready *launches, size_t count, CUstream stream, kw_error *err)
{
    for (size_t i = 0; i < count; i++)
        KW_TRY(kw_cuda(launch_one(&launches[i], stream), "launch the kernel", err));
    return KW_OK;
}

kw_status kw_program_run(const kw_program *program, const kw_frame *frame, CUstream stream, kw_error *err)
{
    kw_ready launches[KW_MAX_STEPS];
    int count;

    KW_TRY(kw_program_prepare(program, frame, launches, &count, err));
    return kw_ready_launch(launches, (size_t)count, stream, err);
}

bool kw_scalar_bits(const kw_dtype *type, int64_t integer, double real, uint64_t *out)
{
    float single = (float)real;

    *out = 0;
    if (type->exponent_bits == 0)
        *out = (uint64_t)integer;
    else if (type->bytes == sizeof single)
        memcpy(out, &single, sizeof single);
    else
        memcpy(out, &real, sizeof real);
    if (type->exponent_bits > 0 || type->bytes == 8)
        return true;
    return type->is_bool ? *out <= 1 : type->is_signed ? integer == (int32_t)integer : *out <= UINT32_MAX;
}
