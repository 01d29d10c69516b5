#include "tuner/trials/memory.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MOST_CACHE_BYTES 0x1p30 /* far more than any L2, and little beside a model that shares the GPU */
#define MOST_GUEST_BYTES 0x1p31
#define ROOMY_SHARE 0.5 /* of the free memory. The rest is for workspaces, for more sets, and for larger checks */
#define TIGHT_SHARE 0.9
#define LEAST_SAVING_L2S 2 /* a smaller cache would stay in L2, and mislead the timing */

typedef struct footprint {
    double shared_bytes; /* one copy of each shared tensor */
    double all_bytes;    /* with the copies that checking needs, and one more set for each batch */
} footprint;

static kw_status measure(const kw_job *job, const kw_shape *shape, footprint *out, kw_error *err)
{
    static const int checked_copies[] = {[KW_ROLE_INPUT] = 1, [KW_ROLE_OUTPUT] = 2, [KW_ROLE_INOUT] = 3};
    const kw_signature *signature = job->problem.script->signature;
    int64_t extents[KW_MAX_RANK], elements;

    *out = (footprint){0};
    for (const kw_argument *arg = signature->args; arg < signature->args + signature->arg_count; arg++) {
        if (arg->role == KW_ROLE_SCALAR || !kw_argument_is_present(arg, shape->values))
            continue;
        KW_TRY(kw_argument_extents(arg, shape->values, extents, &elements, err));
        double bytes = (double)elements * kw_argument_type(signature, arg, shape->values)->bytes;
        out->shared_bytes += arg->hints.shared ? bytes : 0;
        out->all_bytes += bytes * (checked_copies[arg->role] + (arg->hints.shared ? 0 : fmax(1, job->batch_count)));
    }
    return KW_OK;
}

/* The largest allowed value that is at most `value`, or else the least. */
static int64_t allowed_below(const kw_dim *dim, int64_t value)
{
    int64_t least = kw_dim_round_up(dim, dim->min > 1 ? dim->min : 1);

    return value < least ? least : kw_dim_round_down(dim, value);
}

/* Whether every given input has the same extents at this shape as at the job's own. */
static bool keeps_given(const kw_job *job, const kw_shape *shape)
{
    const kw_signature *signature = job->problem.script->signature;
    int64_t extents[KW_MAX_RANK], elements;

    for (int i = 0; job->batch_count > 0 && i < signature->arg_count; i++) {
        const kw_array *array = &job->batches[0].given[i];
        if (array->values &&
            (kw_argument_extents(&signature->args[i], shape->values, extents, &elements, NULL) != KW_OK ||
             elements != (int64_t)array->count))
            return false;
    }
    return true;
}

kw_status kw_memory_bound_caches(kw_job *job, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;
    const kw_shape whole = job->problem.shape;
    footprint size;

    KW_TRY(measure(job, &whole, &size, err));
    for (int i = 0; size.shared_bytes > MOST_CACHE_BYTES && i < signature->arg_count; i++) {
        int dim = signature->args[i].hints.pages_dim;
        kw_shape smaller = job->problem.shape;
        if (dim < 0 || !job->batches[0].given[i].values)
            continue;
        double pages = (double)whole.values[dim] * (MOST_CACHE_BYTES / size.shared_bytes);
        smaller.values[dim] = allowed_below(&signature->dims[dim], (int64_t)pages);
        if (keeps_given(job, &smaller))
            job->problem.shape = smaller;
    }
    return KW_OK;
}

/* Halves the free dimension that saves most. False if none saves enough. */
static bool halve_one(const kw_session *session, kw_job *job, footprint *size)
{
    const kw_signature *signature = job->problem.script->signature;
    const kw_shape before = job->problem.shape;
    double most_bytes = size->all_bytes - LEAST_SAVING_L2S * (double)session->device.l2_bytes;

    for (int i = 0; i < signature->dim_count; i++) {
        kw_shape smaller = before;
        footprint its;
        smaller.values[i] = allowed_below(&signature->dims[i], before.values[i] / 2);
        if (signature->dims[i].kind != KW_DIM_FREE || !keeps_given(job, &smaller) ||
            measure(job, &smaller, &its, NULL) != KW_OK || its.all_bytes >= most_bytes)
            continue;
        job->problem.shape = smaller;
        *size = its;
        most_bytes = its.all_bytes;
    }
    return memcmp(&before, &job->problem.shape, sizeof before) != 0;
}

kw_status kw_memory_fit(const kw_session *session, kw_job *job, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;
    const kw_shape before = job->problem.shape;
    double free_bytes = (double)session->free_bytes, room = ROOMY_SHARE * free_bytes;
    footprint size;

    KW_TRY(measure(job, &before, &size, err));
    if (session->options.is_guest && !job->caller) /* whose examples are the sizes that it wants to compare at */
        room = fmin(room, MOST_GUEST_BYTES);
    else if (size.all_bytes <= TIGHT_SHARE * free_bytes)
        return KW_OK;
    while (size.all_bytes > room && halve_one(session, job, &size))
        continue;
    for (int i = 0; i < signature->dim_count; i++)
        if (job->problem.shape.values[i] != before.values[i])
            kw_session_tell(
                session, KW_NEWS_NOTE,
                "measuring with %s=%" PRId64 " in place of %" PRId64 ", to save GPU memory (%.0f MiB are free)",
                signature->dims[i].name, job->problem.shape.values[i], job->asked.values[i], free_bytes / 0x1p20);
    return KW_OK;
}
