#include "tuner/worker/check.h"

#include "tuner/worker/compare.h"

/*
 * Two poisons, since either may be a right answer: 0xFF is NaN, but also the index -1. The last pass starts from the
 * workspace that the one before left, as a replayed graph does.
 */
static const struct pass {
    unsigned char poison;
    bool keeps_workspace;
} passes[] = {{0xFF, false}, {0x5A, false}, {0xFF, true}};

static kw_status run_poisoned(kw_workload *workload, const kw_program *program, const struct pass *pass, kw_error *err)
{
    const kw_gpu *gpu = workload->gpu;
    const kw_frame frame = kw_workload_frame(workload, 0);

    KW_FOR_EACH_TENSOR (tensor, workload) {
        if (tensor->arg->role == KW_ROLE_OUTPUT)
            KW_TRY(kw_buffer_set(gpu, &tensor->first, pass->poison, err));
        else if (tensor->arg->role == KW_ROLE_INOUT)
            KW_TRY(kw_buffer_copy(gpu, &tensor->first, &tensor->original, err));
    }
    if (!pass->keeps_workspace)
        KW_TRY(kw_buffer_set(gpu, &workload->workspace, pass->poison, err));
    KW_TRY(kw_program_run(program, &frame, gpu->stream, err));
    return kw_gpu_wait(gpu, err);
}

/* Passes with the same poison must give the same bits, gaps between strided rows included. */
static kw_status check_results(kw_workload *workload, size_t pass, uint64_t *first_digests, kw_check_result *out,
                               kw_error *err)
{
    bool repeatable = workload->order.workload.repeatable && passes[pass].poison == passes[0].poison;
    kw_text *fault = &out->fault;

    KW_FOR_EACH_TENSOR (tensor, workload) {
        uint64_t digest, *first = &first_digests[tensor - workload->tensors];
        size_t before = fault->size;
        if (!kw_argument_is_written(tensor->arg))
            continue;
        KW_TRY(kw_compare_result(workload, tensor, fault, &out->is_hopeless, err));
        if (fault->size > before)
            kw_text_printf(fault, "\n");
        if (!repeatable || fault->size > before)
            continue;
        KW_TRY(kw_buffer_digest(workload->gpu, &tensor->first, &digest, err));
        if (pass > 0 && digest != *first)
            kw_text_printf(fault, "two runs gave different bits in \"%s\"\n", tensor->arg->name);
        *first = digest;
    }
    return KW_OK;
}

static kw_status check_guards(const kw_gpu *gpu, const kw_buffer *buffer, const char *name, kw_text *damage,
                              kw_error *err)
{
    const char *side;

    KW_TRY(kw_buffer_check_guards(gpu, buffer, &side, err));
    if (side)
        kw_text_printf(damage, "it wrote just %s \"%s\"\n", side, name);
    return KW_OK;
}

static kw_status find_damage(kw_workload *workload, kw_text *damage, kw_error *err)
{
    const kw_gpu *gpu = workload->gpu;

    KW_TRY(check_guards(gpu, &workload->workspace, "workspace", damage, err));
    KW_FOR_EACH_TENSOR (tensor, workload) {
        bool written = kw_argument_is_written(tensor->arg);
        uint64_t digest;
        KW_TRY(check_guards(gpu, &tensor->first, tensor->arg->name, damage, err));
        KW_TRY(kw_buffer_digest(gpu, written ? &tensor->expected : &tensor->first, &digest, err));
        if (digest != tensor->digest)
            kw_text_printf(damage,
                           written ? "it wrote far outside its tensors, into the reference's \"%s\"\n"
                                   : "it changed the input \"%s\"\n",
                           tensor->arg->name);
    }
    return KW_OK;
}

kw_status kw_check(kw_workload *workload, const kw_program *program, kw_check_result *out, kw_error *err)
{
    uint64_t digests[KW_MAX_ARGS] = {0};
    kw_text damage = {0};

    *out = (kw_check_result){0};
    KW_TRY(kw_workload_fit_workspace(workload, program, err));
    for (size_t pass = 0; pass < KW_COUNT(passes) && out->fault.size == 0; pass++) {
        KW_TRY(run_poisoned(workload, program, &passes[pass], err));
        KW_TRY(check_results(workload, pass, digests, out, err));
    }
    kw_status status = find_damage(workload, &damage, err);
    if (damage.size > 0) { /* the cause, where a mismatch may be only its effect */
        kw_text_append(&damage, out->fault.data, out->fault.size);
        kw_text_free(&out->fault);
        *out = (kw_check_result){damage, .spoilt = true};
    }
    return status == KW_OK ? kw_text_status(&out->fault, err) : status;
}
