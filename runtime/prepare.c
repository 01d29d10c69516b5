/* Evaluating a program for one frame. This is the path of every launch: what few plans need is kept out of line. */
#include "runtime/program.h"
#include "runtime/tensor_map.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow value is the low bytes of its word");

/* A frame, and where its workspace's regions start. */
typedef struct values {
    const kw_frame *frame;
    uint64_t region_offsets[KW_MAX_REGIONS];
} values;

static inline bool evaluate(const kw_field *field, const values *at, int64_t *out)
{
    if (field->kind == KW_FIELD_NUMBER)
        return kw_expr_evaluate(&field->value, at->frame->symbols, out) && *out >= field->least && *out <= field->most;
    if (field->kind == KW_FIELD_REGION)
        *out = (int64_t)(at->frame->workspace + at->region_offsets[field->position]);
    else
        *out = (int64_t)at->frame->args[field->position];
    return true;
}

__attribute__((cold)) static kw_status refuse_number(const kw_step *step, const kw_field *field, kw_error *err)
{
    return kw_fail(err, KW_ERROR_INPUT, "at this shape parameter %d of %s overflows %d bits, or divides by zero",
                   field->param + 1, step->function, field->most == 1 ? 1 : 8 * field->bytes);
}

static kw_status pack_plain(const kw_step *step, const kw_recipe *recipe, const values *at, char *buffer, kw_error *err)
{
    for (size_t word = 0, count = (recipe->bytes + 7) / 8; word < count; word++)
        memcpy(buffer + 8 * word, (const char *)at->frame + recipe->sources[word] * sizeof(uint64_t), sizeof(uint64_t));
    for (uint64_t left = recipe->computed; left; left &= left - 1) {
        const int i = __builtin_ctzll(left);
        const kw_field *field = &step->fields[i];
        int64_t value;
        if (!evaluate(field, at, &value))
            return refuse_number(step, field, err);
        if (field->bytes == sizeof value) /* two copies of known sizes, so that neither is a call */
            memcpy(buffer + recipe->offsets[i], &value, sizeof value);
        else
            memcpy(buffer + recipe->offsets[i], &value, sizeof(int32_t));
    }
    return KW_OK;
}

__attribute__((noinline)) static kw_status pack_any(const kw_step *step, const kw_recipe *recipe, const values *at,
                                                    char *buffer, kw_error *err)
{
    kw_error why;

    memset(buffer, 0, recipe->bytes);
    for (const kw_field *field = step->fields; field < step->fields + step->field_count; field++) {
        char *place = buffer + recipe->offsets[field->param] + field->offset;
        int64_t value;
        if (!evaluate(field, at, &value))
            return refuse_number(step, field, err);
        if (!field->map)
            memcpy(place, &value, (size_t)field->bytes);
        else if (kw_tensor_map_encode(field->map, (uint64_t)value, at->frame->symbols, place, &why) != KW_OK)
            return kw_fail(err, why.status, "the tensor map in parameter %d of %s: %s", field->param + 1,
                           step->function, why.message);
    }
    return KW_OK;
}

static void add_transfer(kw_work *work, uint64_t to, uint64_t from, uint64_t bytes, uint32_t word)
{
    if (bytes > 0)
        work->items[work->used.items++] =
            (kw_ready){.launch.transfer = {(void *)(uintptr_t)to, (const void *)(uintptr_t)from, bytes, word}};
}

__attribute__((noinline)) static void add_zeroing(const kw_plan *plan, const values *at, kw_work *work)
{
    for (unsigned left = plan->zeroed; left; left &= left - 1) {
        const int region = __builtin_ctz(left);
        add_transfer(work, at->frame->workspace + at->region_offsets[region], 0,
                     (uint64_t)kw_plan_region_bytes(plan, region, at->frame->symbols), 0);
    }
}

static kw_status add_constant(const kw_constant *constant, const kw_variable *variable, const values *at, kw_work *work,
                              kw_error *err)
{
    int64_t value, bytes;

    if (!evaluate(&constant->field, at, &value))
        return kw_fail(err, KW_ERROR_INPUT, "at this shape the value of %s overflows, or divides by zero",
                       constant->name);
    if (!constant->is_tensor) {
        add_transfer(work, variable->address, 0, 4, (uint32_t)value);
        add_transfer(work, variable->address + 4, 0, variable->bytes - 4, (uint32_t)((uint64_t)value >> 32));
        return KW_OK;
    }
    if (!kw_expr_evaluate(&constant->tensor_bytes, at->frame->symbols, &bytes) || (uint64_t)bytes > variable->bytes)
        return kw_fail(err, KW_ERROR_INPUT, "at this shape the tensor for %s is larger than its %zu bytes",
                       constant->name, variable->bytes);
    add_transfer(work, variable->address, (uint64_t)value, value ? (uint64_t)bytes : 0, 0);
    return KW_OK;
}

/* Moves the launch, which is at the work's end and not yet counted, behind the transfers that it needs. */
__attribute__((noinline)) static kw_status finish_rare_step(const kw_step *step, const kw_recipe *recipe,
                                                            const values *at, kw_work *work, kw_error *err)
{
    kw_ready ready = work->items[work->used.items];

    KW_TRY(kw_fit_launch(step, &recipe->limits, at->frame->symbols, &ready.launch, err));
    for (int i = 0; i < step->constant_count; i++)
        KW_TRY(add_constant(&step->constants[i], &recipe->variables[i], at, work, err));
    work->items[work->used.items] = ready;
    return KW_OK;
}

static kw_status add_step(const kw_step *step, const kw_recipe *recipe, const values *at, kw_work *work, kw_error *err)
{
    kw_ready *ready = &work->items[work->used.items];
    unsigned *grid = ready->launch.grid;

    *ready = (kw_ready){recipe->launch, recipe->offsets, (char *)(work->words + work->used.words), recipe->bytes};
    for (int axis = 0; axis < recipe->varying_axes; axis++)
        KW_TRY(kw_step_extent(step, axis, at->frame->symbols, &grid[axis], err));
    if (!grid[0] || !grid[1] || !grid[2])
        return KW_OK;
    KW_TRY(recipe->is_plain ? pack_plain(step, recipe, at, ready->buffer, err)
                            : pack_any(step, recipe, at, ready->buffer, err));
    if (recipe->is_rare)
        KW_TRY(finish_rare_step(step, recipe, at, work, err));
    work->used.items++;
    work->used.words += (recipe->bytes + 7) / 8;
    return KW_OK;
}

kw_status kw_program_prepare(const kw_program *program, const kw_frame *frame, kw_work *work, kw_error *err)
{
    const kw_plan *plan = program->plan;
    uint64_t needed;
    values at;

    at.frame = frame;
    KW_TRY(kw_plan_workspace(plan, frame->symbols, at.region_offsets, &needed, err));
    if (needed > frame->workspace_bytes)
        return kw_fail(err, KW_ERROR_INPUT, "the workspace has %" PRIu64 " bytes, and this call needs %" PRIu64,
                       frame->workspace_bytes, needed);
    if (needed > 0 && (!frame->workspace || frame->workspace % 16))
        return kw_fail(err, KW_ERROR_INPUT, "the workspace is %s", frame->workspace ? "not 16-byte aligned" : "null");

    if (plan->zeroed)
        add_zeroing(plan, &at, work);
    for (int i = 0; i < plan->step_count; i++)
        KW_TRY(add_step(&plan->steps[i], &program->recipes[i], &at, work, err));
    return KW_OK;
}

kw_status kw_program_run(const kw_program *program, const kw_frame *frame, CUstream stream, kw_error *err)
{
    KW_LOCAL_WORK(work, program->work_size);

    KW_TRY(kw_program_prepare(program, frame, &work, err));
    return kw_ready_launch(work.items, work.used.items, stream, err);
}
