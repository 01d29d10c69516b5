#include "tuner/worker/workload.h"

#include <string.h>

enum {
    SET_ALIGN_BYTES = 512,
    POISON_BYTE = 0xFF /* NaN in every float type */
};

/* With `padded`, every stride that the script declares is larger than a contiguous tensor's, as in a view. */
static kw_status lay_out(kw_workload *workload, const kw_argument *arg, bool padded, kw_tensor_data *tensor,
                         kw_error *err)
{
    int64_t *symbols = workload->frame.symbols, span = 1;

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

static kw_status describe_arguments(kw_workload *workload, kw_error *err)
{
    const kw_workload_order *order = &workload->order.workload;
    const kw_signature *signature = workload->signature;

    memcpy(workload->frame.symbols, order->shape.values, (size_t)signature->dim_count * sizeof *order->shape.values);
    for (int at = 0; at < signature->arg_count; at++) {
        const kw_argument *arg = &signature->args[at];
        if (arg->role == KW_ROLE_SCALAR) {
            kw_scalar_bits(arg->type, arg->scalar.integer, arg->scalar.real, &workload->frame.args[at]);
        } else if (kw_argument_is_present(arg, workload->frame.symbols)) {
            KW_TRY(lay_out(workload, arg, order->padded, &workload->tensors[at], err));
            workload->tensors[at].given = order->given[at].data;
            workload->tensors[at].pages = order->pages[at];
        }
    }
    return KW_OK;
}

static size_t set_pitch(const kw_tensor_data *tensor)
{
    return (tensor->bytes + SET_ALIGN_BYTES - 1) / SET_ALIGN_BYTES * SET_ALIGN_BYTES;
}

static kw_buffer buffer_of(const kw_tensor_data *tensor, int set)
{
    if (set == 0 || tensor->shared)
        return tensor->first;
    return (kw_buffer){tensor->others.data + (size_t)(set - 1) * set_pitch(tensor), tensor->bytes};
}

kw_frame kw_workload_frame(const kw_workload *workload, int set)
{
    kw_frame frame = workload->frame;

    for (int i = 0; i < KW_MAX_ARGS; i++)
        if (workload->tensors[i].arg)
            frame.args[i] = buffer_of(&workload->tensors[i], set).data;
    frame.symbols[workload->signature->symbols.count - 1] = set;
    frame.workspace = workload->workspace.data;
    frame.workspace_bytes = workload->workspace.bytes;
    return frame;
}

kw_status kw_workload_fit_workspace(kw_workload *workload, const kw_program *program, kw_error *err)
{
    uint64_t offsets[KW_MAX_REGIONS], bytes;

    KW_TRY(kw_plan_workspace(program->plan, workload->frame.symbols, offsets, &bytes, err));
    if (workload->workspace.data && workload->workspace.bytes == bytes)
        return KW_OK;
    KW_TRY(kw_gpu_wait(workload->gpu, err));
    kw_buffer_free(&workload->workspace);
    return kw_buffer_allocate(workload->gpu, bytes, &workload->workspace, err);
}

/* Where a given tensor names pages, each set moves them all by one step, far from those of the sets just before. */
static kw_status upload_given(const kw_workload *workload, const kw_tensor_data *tensor, int set, kw_error *err)
{
    int64_t pages = tensor->pages.count, unit = tensor->pages.entries;
    int64_t shift = (int64_t)(set * 0.6180339887498949 * (double)pages);
    kw_text narrow = {0};

    for (int64_t i = 0; i < tensor->elements; i++) {
        int64_t value = tensor->given[i];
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

/* Random values first; then the script's generator; then whatever the user gave. */
static kw_status make_inputs(kw_workload *workload, int set, kw_error *err)
{
    KW_FOR_EACH_TENSOR (tensor, workload) {
        kw_buffer buffer = buffer_of(tensor, set);
        uint64_t seed = (uint64_t)set * KW_MAX_ARGS + (uint64_t)(tensor - workload->tensors);
        if (tensor->arg->role != KW_ROLE_OUTPUT && (set == 0 || !tensor->shared))
            KW_TRY(kw_buffer_fill(workload->gpu, &buffer, tensor->type, seed, err));
    }
    if (workload->generator.plan) {
        KW_TRY(kw_workload_fit_workspace(workload, &workload->generator, err));
        kw_frame frame = kw_workload_frame(workload, set);
        KW_TRY(kw_program_run(&workload->generator, &frame, workload->gpu->stream, err));
    }
    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (tensor->given && (set == 0 || !tensor->shared))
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

static kw_status run_reference(kw_workload *workload, const kw_program *reference, kw_error *err)
{
    const kw_gpu *gpu = workload->gpu;

    KW_TRY(kw_workload_fit_workspace(workload, reference, err));
    kw_frame frame = kw_workload_frame(workload, 0);
    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (!kw_argument_is_written(tensor->arg))
            continue;
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->expected, err));
        frame.args[tensor - workload->tensors] = tensor->expected.data;
        if (tensor->arg->role == KW_ROLE_OUTPUT) {
            KW_TRY(kw_buffer_set(gpu, &tensor->expected, POISON_BYTE, err));
            continue;
        }
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->original, err));
        KW_TRY(kw_buffer_copy(gpu, &tensor->original, &tensor->first, err));
        KW_TRY(kw_buffer_copy(gpu, &tensor->expected, &tensor->first, err));
    }
    KW_TRY(kw_program_run(reference, &frame, gpu->stream, err));
    return kw_gpu_wait(gpu, err);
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
        KW_TRY(kw_program_open(workload->support, plan, workload->signature, &tensor->check, err));
        KW_TRY(kw_program_check_complete(&tensor->check, err));
        KW_TRY(kw_plan_workspace(tensor->check.plan, workload->frame.symbols, offsets, &bytes, err));
        most_bytes = bytes > most_bytes ? bytes : most_bytes;
    }
    return most_bytes > 0 ? kw_buffer_allocate(workload->gpu, most_bytes, &workload->check_workspace, err) : KW_OK;
}

kw_status kw_workload_open(const kw_gpu *gpu, kw_order *order, kw_workload *out, kw_error *err)
{
    json_t *generator = order->workload.generator;
    kw_program reference;

    *out = (kw_workload){.gpu = gpu, .order = *order, .set_count = 1};
    *order = (kw_order){0};
    KW_TRY(kw_signature_parse(out->order.workload.signature, &out->signature, err));
    KW_TRY(describe_arguments(out, err));
    KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&out->support, out->order.cubin.data), "load the reference", err));
    if (generator) {
        KW_TRY(kw_program_open(out->support, generator, out->signature, &out->generator, err));
        KW_TRY(kw_program_check_complete(&out->generator, err));
    }
    KW_FOR_EACH_TENSOR (tensor, out) {
        KW_TRY(kw_buffer_allocate(gpu, tensor->bytes, &tensor->first, err));
    }
    KW_TRY(open_checks(out, err));
    KW_TRY(make_inputs(out, 0, err));

    KW_TRY(kw_program_open(out->support, out->order.plan, out->signature, &reference, err));
    kw_status status = run_reference(out, &reference, err);
    kw_program_close(&reference);
    return status == KW_OK ? take_digests(out, err) : status;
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

    if (workload->set_count > 1 || wanted < 2)
        return KW_OK;
    KW_FOR_EACH_TENSOR (tensor, workload) {
        set_bytes += tensor->shared ? 0 : set_pitch(tensor);
    }
    KW_TRY(kw_cuda(kw_cu.MemGetInfo(&free_bytes, &total_bytes), "measure the GPU's memory", err));
    size_t room = free_bytes / 2 / set_bytes, extra = room < (size_t)wanted - 1 ? room : (size_t)wanted - 1;

    KW_FOR_EACH_TENSOR (tensor, workload) {
        kw_buffer_free(&tensor->others);
        if (!tensor->shared && extra > 0)
            KW_TRY(kw_buffer_allocate(workload->gpu, extra * set_pitch(tensor), &tensor->others, err));
    }
    for (int set = 1; set <= (int)extra; set++)
        KW_TRY(make_inputs(workload, set, err));
    workload->set_count = 1 + (int)extra;
    return KW_OK;
}

kw_status kw_workload_read(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *out, kw_error *err)
{
    kw_text raw = {0};

    if (!kw_text_grow(&raw, tensor->bytes))
        return kw_fail_memory(err);
    kw_status status =
        tensor->bytes ? kw_gpu_download(workload->gpu, raw.data, tensor->first.data, raw.size, err) : KW_OK;
    for (int64_t i = 0; status == KW_OK && i < tensor->elements; i++) {
        int64_t offset = 0, rest = i;
        for (int axis = tensor->arg->rank - 1; axis >= 0; rest /= tensor->extents[axis--])
            offset += rest % tensor->extents[axis] * tensor->strides[axis];
        const void *values = raw.data;
        int64_t value =
            tensor->type->bytes == 8 ? ((const int64_t *)values)[offset] : ((const int32_t *)values)[offset];
        kw_text_append(out, &value, sizeof value);
    }
    kw_text_free(&raw);
    return status == KW_OK ? kw_text_status(out, err) : status;
}
