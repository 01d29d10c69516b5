#include "tuner/worker/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

_Static_assert((int)KW_HELPER_RANK == (int)KW_MAX_RANK, "a comparison holds any tensor's layout");

static void name_element(const kw_tensor_data *tensor, int64_t element, kw_text *fault)
{
    int64_t inner = tensor->elements;

    kw_text_printf(fault, "%s[", tensor->arg->name);
    for (int axis = 0; axis < tensor->arg->rank; axis++) {
        inner /= tensor->extents[axis];
        kw_text_printf(fault, "%s%" PRId64, axis ? ", " : "", element / inner % tensor->extents[axis]);
    }
    kw_text_printf(fault, "]");
}

static void describe_mismatch(const kw_tensor_data *tensor, const kw_comparison *how, const kw_verdict *verdict,
                              kw_text *fault)
{
    kw_text_printf(fault, "%s", how->as_set ? "the reference's " : "");
    name_element(tensor, verdict->worst_element, fault);
    if (how->as_set)
        kw_text_printf(fault, " is %.9g, and the row has %.0f of those, not %.0f", verdict->want, verdict->error,
                       verdict->bound);
    else
        kw_text_printf(fault, " is %.9g, and the reference has %.9g", verdict->got, verdict->want);
    kw_text_printf(fault, "; %llu of %lld %s fail", verdict->failed_rows, how->rows,
                   how->row_length > 1 ? "rows" : "elements");
    if (!how->exact)
        kw_text_printf(fault, " (error %.3g, bound %.3g)", verdict->error, verdict->bound);
    else if (!how->as_set)
        kw_text_printf(fault, " (their bits differ)");
}

/* Puts an address where the plan passes 0 for expected() or faults(). */
static void lend(const kw_workload *workload, const kw_program *check, const kw_loan *loan, kw_ready *ready)
{
    CUdeviceptr address = workload->gpu->scratch;

    if (ready->offsets != check->recipes[loan->step].offsets)
        return;
    if (loan->expected != KW_LOAN_FAULTS)
        address = workload->tensors[loan->expected].expected.data;
    memcpy(ready->buffer + ready->offsets[loan->param], &address, sizeof address);
}

static kw_status run_own_check(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *fault, kw_error *err)
{
    const kw_gpu *gpu = workload->gpu;
    kw_frame frame = kw_workload_frame(workload, 0);
    kw_verdict verdict = {.first_row = ~0ull};
    KW_LOCAL_WORK(work, tensor->check.work_size);

    frame.workspace = workload->check_workspace.data;
    frame.workspace_bytes = workload->check_workspace.bytes;
    KW_TRY(kw_program_prepare(&tensor->check, &frame, &work, err));
    for (int i = 0; i < tensor->comparison.loan_count; i++)
        for (size_t item = 0; item < work.used.items; item++)
            lend(workload, &tensor->check, &tensor->comparison.loans[i], &work.items[item]);
    KW_TRY(kw_gpu_upload(gpu, gpu->scratch, &verdict, sizeof verdict, err));
    KW_TRY(kw_ready_launch(work.items, work.used.items, gpu->stream, err));
    KW_TRY(kw_gpu_download(gpu, &verdict, gpu->scratch, sizeof verdict, err));
    if (verdict.failed_rows > 0) {
        name_element(tensor, (int64_t)(verdict.first_row % (uint64_t)tensor->elements), fault);
        kw_text_printf(fault, " fails the script's own check; %llu of %" PRId64 " elements do", verdict.failed_rows,
                       tensor->elements);
    }
    return KW_OK;
}

/* Looking each element up takes the square of a row's length, so that is kept for naming a fault. */
static kw_status compare(const kw_gpu *gpu, const kw_tensor_data *tensor, kw_comparison how, kw_verdict *out,
                         kw_error *err)
{
    if (how.as_set && how.rank > 0) {
        kw_comparison quick = how;
        quick.by_digest = true;
        quick.row_length = how.extents[how.rank - 1];
        quick.rows = tensor->elements / quick.row_length;
        KW_TRY(kw_gpu_compare(gpu, tensor->first.data, tensor->expected.data, quick, out, err));
        if (out->failed_rows == 0)
            return KW_OK;
    }
    return kw_gpu_compare(gpu, tensor->first.data, tensor->expected.data, how, out, err);
}

kw_status kw_compare_result(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *fault,
                            bool *is_hopeless, kw_error *err)
{
    const kw_result_comparison *chosen = &tensor->comparison;
    int rank = tensor->arg->rank;
    kw_verdict verdict;
    kw_comparison how = {
        .row_length = chosen->tolerance.by_row && rank > 0 ? tensor->extents[rank - 1] : 1,
        .abs = chosen->tolerance.abs,
        .rel = chosen->tolerance.rel,
        .element = kw_element_of(tensor->type),
        .rank = rank,
        /* Ordinary inputs that gave NaN would prove nothing. */
        .nan_matches_nan = workload->order.workload.hostile,
        .exact = chosen->exact,
        .as_set = chosen->as_set,
    };

    if (tensor->elements == 0)
        return KW_OK;
    if (tensor->check.plan)
        return run_own_check(workload, tensor, fault, err);
    how.rows = tensor->elements / how.row_length;
    for (int axis = 0; axis < rank; axis++) {
        how.extents[axis] = tensor->extents[axis];
        how.strides[axis] = tensor->strides[axis];
    }
    KW_TRY(compare(workload->gpu, tensor, how, &verdict, err));
    if (verdict.failed_rows == 0)
        return KW_OK;
    describe_mismatch(tensor, &how, &verdict, fault);
    *is_hopeless |= isnan(verdict.want) && !how.nan_matches_nan && !how.exact;
    return KW_OK;
}
