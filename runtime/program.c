#include "runtime/program.h"

/* A launch with the wrong parameters would run on garbage, and the driver would not say so. */
static kw_status place_params(const kw_step *step, kw_recipe *recipe, kw_error *err)
{
    size_t offset, bytes;

    for (int i = 0; i < step->param_count; i++) {
        if (kw_cu.FuncGetParamInfo(recipe->launch.function, (size_t)i, &offset, &bytes) != CUDA_SUCCESS)
            return kw_fail(err, KW_ERROR_SCRIPT, "%s takes %d parameters, but the plan passes %d", step->function, i,
                           step->param_count);
        if (bytes != (size_t)step->param_bytes[i])
            return kw_fail(err, KW_ERROR_SCRIPT,
                           "parameter %d of %s has %zu bytes, but the plan passes %d; a dimension arrives as an int, "
                           "and a stride or wide() as a long long",
                           i + 1, step->function, bytes, step->param_bytes[i]);
        if (offset + bytes > KW_MAX_PARAM_BYTES)
            return kw_fail(err, KW_ERROR_SCRIPT, "the parameters of %s pass the limit of %d bytes", step->function,
                           KW_MAX_PARAM_BYTES);
        recipe->offsets[i] = (uint16_t)offset;
        recipe->bytes = offset + bytes;
    }
    return KW_OK;
}

static bool is_plain(const kw_step *step, const kw_recipe *recipe)
{
    for (int i = 0; i < step->field_count; i++) {
        const kw_field *field = &step->fields[i];
        if (field->param != i || field->bytes != step->param_bytes[i] || (field->bytes != 4 && field->bytes != 8) ||
            recipe->offsets[i] % field->bytes)
            return false;
    }
    return step->field_count == step->param_count && recipe->bytes <= KW_MAX_PARAMS * sizeof(uint64_t);
}

static void find_copies(const kw_step *step, kw_recipe *recipe)
{
    for (int i = 0; i < step->field_count; i++) {
        const kw_field *field = &step->fields[i];
        uint8_t *source = &recipe->sources[recipe->offsets[i] / sizeof(uint64_t)];
        bool starts_word = recipe->offsets[i] % sizeof(uint64_t) == 0;
        if (starts_word && field->kind == KW_FIELD_ARGUMENT)
            *source = (uint8_t)(offsetof(kw_frame, args) / sizeof(uint64_t) + (size_t)field->position);
        else if (field->kind == KW_FIELD_NUMBER && field->bytes == 8 && field->value.op == KW_OP_SYMBOL)
            *source = (uint8_t)(offsetof(kw_frame, symbols) / sizeof(uint64_t) + (size_t)field->value.value);
        else
            recipe->computed |= UINT64_C(1) << i;
    }
}

static kw_status find_variables(CUmodule module, const kw_step *step, kw_recipe *recipe, kw_error *err)
{
    for (int i = 0; i < step->constant_count; i++) {
        const kw_constant *constant = &step->constants[i];
        kw_variable *variable = &recipe->variables[i];
        if (kw_cu.ModuleGetGlobal(&variable->address, &variable->bytes, module, constant->symbol) != CUDA_SUCCESS ||
            (!constant->is_tensor && variable->bytes != (size_t)constant->field.bytes))
            return kw_fail(err, KW_ERROR_SCRIPT, "the template has no __constant__ variable \"%s\" of the plan's size",
                           constant->name);
    }
    return KW_OK;
}

static kw_status make_recipe(CUmodule module, const kw_plan *plan, const kw_step *step, kw_recipe *recipe,
                             kw_error *err)
{
    kw_launch *launch = &recipe->launch;
    bool smem_varies = step->smem_bytes.op != KW_OP_CONSTANT;

    *launch = (kw_launch){.smem_bytes = smem_varies ? 0 : (unsigned)step->smem_bytes.value,
                          .dependent = step->dependent,
                          .param_count = step->param_count,
                          .cooperative = step->cooperative};
    for (int axis = 0; axis < 3; axis++) {
        const kw_expr *extent = &step->grid[axis];
        if (extent->op != KW_OP_CONSTANT || extent->value < 0 || extent->value > UINT16_MAX)
            recipe->varying_axes = axis + 1;
        launch->grid[axis] = (unsigned)extent->value;
        launch->block[axis] = step->block[axis];
        launch->cluster[axis] = step->cluster[axis];
    }
    if (kw_cu.ModuleGetFunction(&launch->function, module, step->symbol) != CUDA_SUCCESS)
        return kw_fail(err, KW_ERROR_SCRIPT, "the template has no extern \"C\" __global__ function \"%s\"",
                       step->function);
    KW_TRY(kw_cuda(kw_cu.FuncLoad(launch->function), "load the kernel", err));
    KW_TRY(kw_fit_step(plan, step, launch, &recipe->limits, err));
    KW_TRY(place_params(step, recipe, err));
    if ((recipe->is_plain = is_plain(step, recipe)))
        find_copies(step, recipe);
    recipe->is_rare = smem_varies || step->cooperative || step->constant_count > 0;
    return find_variables(module, step, recipe, err);
}

kw_status kw_program_open(CUmodule module, json_t *plan, const kw_signature *signature, kw_program *out, kw_error *err)
{
    kw_status status = KW_OK;

    *out = (kw_program){0};
    KW_TRY(kw_plan_parse(plan, signature, &out->plan, err));
    out->work_size.items = (size_t)__builtin_popcount(out->plan->zeroed);
    for (int i = 0; status == KW_OK && i < out->plan->step_count; i++) {
        const kw_step *step = &out->plan->steps[i];
        status = make_recipe(module, out->plan, step, &out->recipes[i], err);
        out->functions[i] = out->recipes[i].launch.function;
        out->work_size.items += 1 + 2 * (size_t)step->constant_count; /* a 64-bit constant is set in halves */
        out->work_size.words += (out->recipes[i].bytes + 7) / 8;
    }
    if (status != KW_OK)
        kw_program_close(out);
    return status;
}

kw_status kw_program_fits(const kw_program *program, const int64_t *values, kw_error *err)
{
    for (int i = 0; i < program->plan->step_count; i++) {
        const kw_step *step = &program->plan->steps[i];
        kw_launch launch = program->recipes[i].launch;
        if (step->cooperative)
            KW_TRY(kw_step_grid(step, values, launch.grid, err));
        KW_TRY(kw_fit_launch(step, &program->recipes[i].limits, values, &launch, err));
    }
    return KW_OK;
}

void kw_program_close(kw_program *program)
{
    kw_plan_free(program->plan);
    *program = (kw_program){0};
}
