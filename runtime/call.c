/* The public entry points that take a kw_call. */
#include "runtime/kernel.h"

static kw_status refuse_null(kw_error *err)
{
    return kw_fail(err, KW_ERROR_INPUT, "the call, its kernel, or the place for its result is null");
}

kw_status kw_call_prepare(const kw_call *call, kw_work *work, kw_error *err)
{
    kw_frame frame;
    bool empty;

    KW_TRY(kw_binding_fill(&call->kernel->binding, call, &frame, &empty, err));
    return empty ? KW_OK : kw_program_prepare(&call->kernel->program, &frame, work, err);
}

kw_status kw_call_workspace_bytes(const kw_call *call, size_t *out, kw_error *err)
{
    uint64_t offsets[KW_MAX_REGIONS], bytes;
    kw_frame frame;

    if (!call || !call->kernel || !out)
        return refuse_null(err);
    *out = 0;
    KW_TRY(kw_binding_fill_dims(&call->kernel->binding, call, &frame, err));
    KW_TRY(kw_plan_workspace(call->kernel->program.plan, frame.symbols, offsets, &bytes, err));
    *out = bytes;
    return KW_OK;
}

kw_status kw_call_launch(const kw_call *call, CUstream stream, kw_error *err)
{
    bool pushed;

    if (!call || !call->kernel)
        return refuse_null(err);
    KW_LOCAL_WORK(work, call->kernel->program.work_size);
    KW_TRY(kw_context_enter(call->kernel->context, &pushed, err));
    kw_status status = kw_call_prepare(call, &work, err);
    if (status == KW_OK)
        status = kw_ready_launch(work.items, work.used.items, stream, err);
    kw_context_leave(pushed);
    return status;
}

kw_status kw_call_expand(const kw_call *call, void (*visit)(void *user, const kw_launch *launch), void *user,
                         kw_error *err)
{
    bool pushed;

    if (!call || !call->kernel || !visit)
        return refuse_null(err);
    KW_LOCAL_WORK(work, call->kernel->program.work_size);
    KW_TRY(kw_context_enter(call->kernel->context, &pushed, err));
    kw_status status = kw_call_prepare(call, &work, err);
    kw_context_leave(pushed);
    for (kw_ready *ready = work.items; status == KW_OK && ready < work.items + work.used.items; ready++) {
        void *params[KW_MAX_PARAMS];
        kw_ready_point(ready, params);
        ready->launch.params = params;
        visit(user, &ready->launch);
    }
    return status;
}
