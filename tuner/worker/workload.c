#include "tuner/worker/workload.h"

#include "tuner/worker/caller.h"

#include <math.h>
#include <string.h>

#define MOST_ROTATION_BYTES 0x1p32 /* unless two sets for each batch need more */

enum {
    SET_ALIGN_BYTES = 512,
    POISON_BYTE = 0xFF /* NaN in every float type */
};

/* With `padded`, every stride that the script declares is larger than a contiguous tensor's, as in a view. */
static kw_status lay_out(const kw_workload *workload, const kw_argument *arg, int64_t *symbols, kw_tensor_data *tensor,
                         kw_error *err)
{
    bool padded = workload->order.workload.padded;
    int64_t span = 1;

    *tensor = (kw_tensor_data){.arg = arg, .shared = arg->hints.shared};
    tensor->type = kw_argument_type(workload->signature, arg, symbols);
    KW_TRY(kw_argument_extents(arg, symbols, tensor->extents, &tensor->elements, err));
    int64_t unit = kw_argument_stride_unit(arg, tensor->type);
    for (int axis = arg->rank - 1; axis >= 0 && tensor->elements > 0; axis--) {
        if (padded && axis < arg->stride_count)
            span = (span + unit - 1) / unit * unit + unit;
        tensor->strides[axis] = span;
        if (axis < arg->stride_count)
            symbols[arg->first_stride + axis] = span;
        span *= tensor->extents[axis];
    }
    tensor->bytes = tensor->elements > 0 ? (size_t)span * (size_t)tensor->type->bytes : 0;
    return KW_OK;
}

static kw_status lay_out_batches(kw_workload *workload, int position, kw_error *err)
{
    const kw_workload_order *order = &workload->order.workload;
    const kw_argument *arg = &workload->signature->args[position];
    kw_tensor_data *tensor = &workload->tensors[position], other;

    KW_TRY(lay_out(workload, arg, workload->batch_symbols[0].values, tensor, err));
    size_t most_bytes = tensor->bytes;
    for (int number = 1; number < workload->batch_count; number++) {
        KW_TRY(lay_out(workload, arg, workload->batch_symbols[number].values, &other, err));
        most_bytes = other.bytes > most_bytes ? other.bytes : most_bytes;
        if (memcmp(other.extents, tensor->extents, sizeof other.extents) != 0 ||
            order->batches[number].given[position].values)
            tensor->shared = false;
    }
    tensor->pitch = (most_bytes + SET_ALIGN_BYTES - 1) / SET_ALIGN_BYTES * SET_ALIGN_BYTES;
    return KW_OK;
}

static kw_status describe_arguments(kw_workload *workload, kw_error *err)
{
    const kw_workload_order *order = &workload->order.workload;
    const kw_signature *signature = workload->signature;

    workload->batch_count = order->batch_count > 1 ? order->batch_count : 1;
    for (int number = 0; number < workload->batch_count; number++)
        workload->batch_symbols[number] = kw_batch_shape(order->batches, number, &order->shape);
    for (int at = 0; at < signature->arg_count; at++) {
        const kw_argument *arg = &signature->args[at];
        if (arg->role == KW_ROLE_SCALAR)
            kw_scalar_bits(arg->type, arg->scalar.integer, arg->scalar.real, &workload->frame.args[at]);
        else if (kw_argument_is_present(arg, order->shape.values))
            KW_TRY(lay_out_batches(workload, at, err));
    }
    memcpy(workload->frame.symbols, workload->batch_symbols[0].values, sizeof workload->frame.symbols);
    return KW_OK;
}

static kw_buffer buffer_of(const kw_tensor_data *tensor, int set)
{
    if (set == 0 || tensor->shared)
        return tensor->first;
    return (kw_buffer){tensor->others.data + (size_t)(set - 1) * tensor->pitch, tensor->pitch};
}

kw_frame kw_workload_frame(const kw_workload *workload, int set)
{
    kw_frame frame = workload->frame;

    for (int i = 0; i < KW_MAX_ARGS; i++)
        if (workload->tensors[i].arg)
            frame.args[i] = buffer_of(&workload->tensors[i], set).data;
    memcpy(frame.symbols, workload->batch_symbols[set % workload->batch_count].values, sizeof frame.symbols);
    frame.symbols[workload->signature->symbols.count - 1] = set;
    frame.workspace = workload->workspace.data;
    frame.workspace_bytes = workload->workspace.bytes;
    return frame;
}

static kw_status fit_workspace(kw_workload *workload, const kw_program *program, int batch_count, kw_error *err)
{
    uint64_t offsets[KW_MAX_REGIONS], bytes, most_bytes = 0;

    for (int number = 0; number < batch_count; number++) {
        KW_TRY(kw_plan_workspace(program->plan, workload->batch_symbols[number].values, offsets, &bytes, err));
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    if (workload->workspace.data && workload->workspace.bytes == most_bytes)
        return KW_OK;
    KW_TRY(kw_gpu_wait(workload->gpu, err));
    kw_buffer_free(&workload->workspace);
    return kw_buffer_allocate(workload->gpu, most_bytes, &workload->workspace, err);
}

kw_status kw_workload_fit_workspace(kw_workload *workload, const kw_program *program, kw_error *err)
{
    return fit_workspace(workload, program, 1, err);
}

kw_status kw_workload_fit_workspace_to_all(kw_workload *workload, const kw_program *program, kw_error *err)
{
    return fit_workspace(workload, program, workload->batch_count, err);
}

/* Where a given tensor names pages, each set moves them all by one step, far from those of the sets just before. */
static kw_status upload_given(const kw_workload *workload, const kw_tensor_data *tensor, int set, kw_error *err)
{
    const kw_argument_hints *hints = &tensor->arg->hints;
    int number = set % workload->batch_count;
    const kw_array *given = &workload->order.workload.batches[number].given[tensor - workload->tensors];
    const int64_t *symbols = workload->batch_symbols[number].values;
    int64_t unit = 1, pages = 0;
    kw_text narrow = {0};

    if (hints->pages_dim >= 0 && kw_expr_evaluate(&hints->page_entries, symbols, &unit))
        pages = symbols[hints->pages_dim];
    int64_t shift = (int64_t)(set * 0.6180339887498949 * (double)pages);
    for (size_t i = 0; i < given->count; i++) {
        int64_t value = given->values[i];
        if (pages > 0 && value >= 0)
            value = (value / unit + shift) % pages * unit + value % unit;
        kw_text_append(&narrow, &value, (size_t)tensor->type->bytes);
    }
    kw_status status = kw_text_status(&narrow, err);
    if (status == KW_OK && narrow.size > 0)
        status = kw_gpu_upload(workload->gpu, buffer_of(tensor, set).data, narrow.data, narrow.size, err);
    kw_text_free(&narrow);
    return status;
}

/* Random values; or for a further set of a caller's examples, those of set 0. */
static kw_status fill_input(const kw_workload *workload, const kw_tensor_data *tensor, int set, kw_error *err)
{
    const kw_buffer *example = tensor->arg->role == KW_ROLE_INOUT ? &tensor->original : &tensor->first;
    uint64_t seed = (uint64_t)set * KW_MAX_ARGS + (uint64_t)(tensor - workload->tensors);
    const kw_buffer buffer = buffer_of(tensor, set);

    if (set > 0 && *workload->order.workload.caller)
        return kw_buffer_copy(workload->gpu, &(kw_buffer){buffer.data, example->bytes}, example, err);
    return kw_buffer_fill(workload->gpu, &buffer, tensor->type, seed, err);
}

/* Random values first; then a caller's examples; then the script's generator; then whatever the user gave. */
static kw_status make_inputs(kw_workload *workload, int set, kw_error *err)
{
    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (tensor->arg->role != KW_ROLE_OUTPUT && (set == 0 || !tensor->shared))
            KW_TRY(fill_input(workload, tensor, set, err));
    }
    if (set == 0 && *workload->order.workload.caller)
        KW_TRY(kw_caller_ask_inputs(workload, &workload->has_callers_reference, err));
    if (workload->generator.plan) {
        KW_TRY(kw_workload_fit_workspace_to_all(workload, &workload->generator, err));
        kw_frame frame = kw_workload_frame(workload, set);
        KW_TRY(kw_program_run(&workload->generator, &frame, workload->gpu->stream, err));
    }
    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (workload->order.workload.batch_count > 0 && (set == 0 || !tensor->shared))
            KW_TRY(upload_given(workload, tensor, set, err));
    }
    return KW_OK;
}

static kw_status take_digests(kw_workload *workload, kw_error *err)
{
    KW_FOR_EACH_TENSOR (tensor, workload) {
        const kw_buffer *kept = kw_argument_is_written(tensor->arg) ? &tensor->expected : &tensor->first;
        KW_TRY(kw_buffer_digest(workload->gpu, kept, &tensor->digest, err));
    }
    return KW_OK;
}

/* Each result's `expected` starts as the result itself does before a run. */
static kw_status prepare_expected(kw_workload *workload, kw_error *err)
{
    const kw_gpu *gpu = workload->gpu;

    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (!kw_argument_is_written(tensor->arg))
            continue;
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->expected, err));
        if (tensor->arg->role == KW_ROLE_OUTPUT) {
            KW_TRY(kw_buffer_set(gpu, &tensor->expected, POISON_BYTE, err));
            continue;
        }
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->original, err));
        KW_TRY(kw_buffer_copy(gpu, &tensor->original, &tensor->first, err));
        KW_TRY(kw_buffer_copy(gpu, &tensor->expected, &tensor->first, err));
    }
    return KW_OK;
}

static kw_status run_reference(kw_workload *workload, const kw_program *reference, kw_error *err)
{
    KW_TRY(kw_workload_fit_workspace(workload, reference, err));
    kw_frame frame = kw_workload_frame(workload, 0);
    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (kw_argument_is_written(tensor->arg))
            frame.args[tensor - workload->tensors] = tensor->expected.data;
    }
    KW_TRY(kw_program_run(reference, &frame, workload->gpu->stream, err));
    return kw_gpu_wait(workload->gpu, err);
}

static kw_status make_expected(kw_workload *workload, kw_error *err)
{
    kw_program reference;

    KW_TRY(prepare_expected(workload, err));
    if (workload->has_callers_reference)
        return kw_caller_ask_reference(workload, err);
    if (json_array_size(json_object_get(workload->order.plan, "launches")) == 0)
        return *workload->order.workload.caller /* without one, the tuner will ask for no check */
                   ? kw_fail(err, KW_ERROR_SCRIPT, "its script has no reference; pass one as reference=")
                   : KW_OK;
    KW_TRY(kw_program_open(workload->support, workload->order.plan, workload->signature, &reference, err));
    kw_status status = run_reference(workload, &reference, err);
    kw_program_close(&reference);
    return status;
}

/* For a plan other than the support cubin's own. */
static kw_status open_support_program(const kw_workload *workload, json_t *plan, kw_program *out, kw_error *err)
{
    kw_plan_adopt_linkage(plan, workload->order.plan);
    return kw_program_open(workload->support, plan, workload->signature, out, err);
}

static kw_status open_checks(kw_workload *workload, kw_error *err)
{
    uint64_t offsets[KW_MAX_REGIONS], bytes, most_bytes = 0;

    KW_FOR_EACH_TENSOR (tensor, workload) {
        kw_comparison_parse(workload->order.workload.comparisons, workload->signature, tensor->arg,
                            &tensor->comparison);
        json_t *plan = tensor->comparison.plan;
        if (!plan)
            continue;
        KW_TRY(open_support_program(workload, plan, &tensor->check, err));
        KW_TRY(kw_plan_workspace(tensor->check.plan, workload->frame.symbols, offsets, &bytes, err));
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    return most_bytes > 0 ? kw_buffer_allocate(workload->gpu, most_bytes, &workload->check_workspace, err) : KW_OK;
}

kw_status kw_workload_open(const kw_gpu *gpu, kw_order *order, kw_workload *out, kw_error *err)
{
    json_t *generator = order->workload.generator;

    *out = (kw_workload){.gpu = gpu, .order = *order, .set_count = 1};
    *order = (kw_order){0};
    KW_TRY(kw_signature_parse(out->order.workload.signature, &out->signature, err));
    KW_TRY(describe_arguments(out, err));
    KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&out->support, out->order.cubin.data), "load the reference", err));
    if (generator)
        KW_TRY(open_support_program(out, generator, &out->generator, err));
    KW_FOR_EACH_TENSOR (tensor, out) {
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->first, err));
    }
    KW_TRY(open_checks(out, err));
    KW_TRY(make_inputs(out, 0, err));
    KW_TRY(make_expected(out, err));
    return take_digests(out, err);
}

void kw_workload_close(kw_workload *workload)
{
    if (workload->gpu)
        kw_gpu_wait(workload->gpu, NULL);
    KW_FOR_EACH_TENSOR (tensor, workload) {
        kw_buffer_free(&tensor->first);
        kw_buffer_free(&tensor->others);
        kw_buffer_free(&tensor->expected);
        kw_buffer_free(&tensor->original);
        kw_program_close(&tensor->check);
    }
    kw_buffer_free(&workload->check_workspace);
    kw_buffer_free(&workload->workspace);
    kw_program_close(&workload->generator);
    if (workload->support)
        kw_cu.ModuleUnload(workload->support);
    kw_signature_free(workload->signature);
    kw_order_free(&workload->order);
    *workload = (kw_workload){0};
}

kw_status kw_workload_rotate(kw_workload *workload, int wanted, kw_error *err)
{
    size_t set_bytes = 1, free_bytes, total_bytes;
    double batches = workload->batch_count;

    if (workload->set_count > 1 || (wanted < 2 && batches == 1))
        return KW_OK;
    KW_FOR_EACH_TENSOR (tensor, workload) {
        set_bytes += tensor->shared ? 0 : tensor->pitch;
    }
    KW_TRY(kw_cuda(kw_cu.MemGetInfo(&free_bytes, &total_bytes), "measure the GPU's memory", err));
    double room = 1 + floor((double)free_bytes / 2 / (double)set_bytes);
    double polite = fmax(2 * batches, MOST_ROTATION_BYTES / (double)set_bytes);
    int count = (int)(batches * fmax(1, fmin(ceil(wanted / batches), floor(fmin(room, polite) / batches))));

    KW_FOR_EACH_TENSOR (tensor, workload) {
        kw_buffer_free(&tensor->others);
        if (!tensor->shared && count > 1)
            KW_TRY(kw_buffer_allocate(workload->gpu, (size_t)(count - 1) * tensor->pitch, &tensor->others, err));
    }
    for (int set = 1; set < count; set++)
        KW_TRY(make_inputs(workload, set, err));
    workload->set_count = count;
    return KW_OK;
}

kw_status kw_workload_read(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *out, kw_error *err)
{
    kw_text packed = {0};

    kw_status status = kw_tensor_download(workload->gpu, tensor, &tensor->first, &packed, err);
    for (int64_t i = 0; status == KW_OK && i < tensor->elements; i++) {
        const void *values = packed.data;
        int64_t value = tensor->type->bytes == 8 ? ((const int64_t *)values)[i] : ((const int32_t *)values)[i];
        kw_text_append(out, &value, sizeof value);
    }
    kw_text_free(&packed);
    return status == KW_OK ? kw_text_status(out, err) : status;
}
