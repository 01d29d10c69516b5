#include "tuner/trials/job.h"

#include "cache/keys.h"
#include "runtime/jit/maker.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_CACHE_BYTES (INT64_C(1) << 30) /* far more than any L2, and little beside a model that shares the GPU */

static kw_status refuse_empty(const kw_problem *problem, kw_error *err)
{
    const kw_signature *signature = problem->script->signature;
    int64_t extents[KW_MAX_RANK], elements, written = 0;

    for (const kw_argument *arg = signature->args; arg < signature->args + signature->arg_count; arg++) {
        KW_TRY(kw_argument_extents(arg, problem->shape.values, extents, &elements, err));
        written += kw_argument_is_written(arg) ? elements : 0;
    }
    for (int i = 0; i < signature->dim_count && written == 0; i++)
        if (signature->dims[i].kind != KW_DIM_CHOICE && problem->shape.values[i] == 0)
            return kw_fail(err, KW_ERROR_INPUT, "%s=0 leaves nothing to measure; give 1 or more",
                           signature->dims[i].name);
    return KW_OK;
}

kw_status kw_job_init(const kw_session *session, kw_script *script, const char *shape, const char *profile,
                      const char *timing, kw_job *out, kw_error *err)
{
    static const char *const timings[] = {"cold", "warm"};

    *out = (kw_job){.problem = {.script = script, .target = session->device.target}};
    int mode = timing ? kw_names_find(timing, timings, KW_COUNT(timings)) : 0;
    if (mode < 0)
        return kw_names_unknown("the tuner", "timing mode", timing, timings, KW_COUNT(timings), err);
    out->cold = mode == 0;

    profile = kw_profile_stored_name(script->signature, profile);
    KW_TRY(kw_profile_check(profile, err));
    snprintf(out->profile, sizeof out->profile, "%s", profile);
    KW_TRY(kw_shape_parse(script->signature, shape, KW_NEED_ALL, &out->problem.shape, err));
    out->asked = out->problem.shape;
    return refuse_empty(&out->problem, err);
}

void kw_job_free(kw_job *job)
{
    for (int i = 0; i < KW_MAX_ARGS; i++)
        kw_array_free(&job->given[i]);
}

kw_status kw_job_find_steering(const kw_job *job, const char *name, int *position, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;
    const char *names[KW_MAX_ARGS] = {0};
    int count = 0;

    *position = 0;
    for (int i = 0; i < signature->arg_count; i++)
        if (signature->args[i].hints.steers)
            names[count++] = signature->args[i].name;
    int found = kw_names_find(name, names, count);
    if (found < 0)
        return kw_names_unknown(signature->name, "steering input", name, names, count, err);
    *position = kw_signature_find_arg(signature, names[found]);
    if (!kw_argument_is_present(&signature->args[*position], job->problem.shape.values))
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" is optional; add %s=true to the shape", names[found], names[found]);
    return KW_OK;
}

static void append_extents(kw_text *text, const int64_t *extents, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        kw_text_printf(text, "%s%" PRId64, axis ? " x " : "", extents[axis]);
}

/* Leading axes may be folded differently, as in batch x step x topk. */
static kw_status check_extents(const kw_argument *arg, const int64_t *values, const kw_array *array, kw_error *err)
{
    int64_t extents[KW_MAX_RANK], elements;
    kw_text message = {0};

    KW_TRY(kw_argument_extents(arg, values, extents, &elements, err));
    if (elements == (int64_t)array->count &&
        (arg->rank < 2 || (array->rank > 0 && extents[arg->rank - 1] == array->extents[array->rank - 1])))
        return KW_OK;
    append_extents(&message, array->extents, array->rank);
    kw_text_printf(&message, ", but this shape needs ");
    append_extents(&message, extents, arg->rank);
    kw_error_set(err, KW_ERROR_INPUT, "the values for \"%s\" are %s", arg->name, kw_text_string(&message));
    kw_text_free(&message);
    return KW_ERROR_INPUT;
}

/* The most pages whose shared tensors fit in the bound. */
static kw_status bound_pages(const kw_job *job, int dim, int64_t *pages, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;
    const int64_t *values = job->asked.values;
    int64_t extents[KW_MAX_RANK], elements;
    double bytes = 0;

    for (const kw_argument *arg = signature->args; arg < signature->args + signature->arg_count; arg++) {
        KW_TRY(kw_argument_extents(arg, values, extents, &elements, err));
        if (arg->hints.shared)
            bytes += (double)elements * kw_argument_type(signature, arg, values)->bytes;
    }
    *pages = bytes > MOST_CACHE_BYTES ? (int64_t)((double)values[dim] * (MOST_CACHE_BYTES / bytes)) : values[dim];
    if (*pages < signature->dims[dim].min || *pages < 1)
        *pages = signature->dims[dim].min > 1 ? signature->dims[dim].min : 1;
    *pages = kw_dim_round_up(&signature->dims[dim], *pages);
    return KW_OK;
}

/* Entries past the user's cache become -1 now, since moving pages around would bring them inside the worker's. */
static kw_status adopt_pages(const kw_session *session, kw_job *job, const kw_argument *arg, kw_array *array,
                             kw_error *err)
{
    const kw_symbols *symbols = &job->problem.script->signature->symbols;
    const int64_t *values = job->asked.values;
    int64_t unit = 0, pages;
    int dim = arg->hints.pages_dim;
    size_t outside = 0;

    if (!kw_expr_evaluate(&arg->hints.page_entries, values, &unit) || unit < 1)
        return kw_fail(err, KW_ERROR_SCRIPT, "\"%s\" points into pages that have no entries", arg->name);
    for (size_t i = 0; i < array->count; i++) {
        if (array->values[i] >= 0 && array->values[i] / unit >= values[dim]) {
            array->values[i] = -1;
            outside++;
        }
    }
    if (outside > 0)
        kw_session_tell(session, KW_NEWS_WARNING,
                        "%zu entries of \"%s\" point past %s=%" PRId64
                        " and count as padding; is that the cache's size?",
                        outside, arg->name, symbols->names[dim], values[dim]);
    KW_TRY(bound_pages(job, dim, &pages, err));
    job->problem.shape.values[dim] = pages;
    job->pages[arg - job->problem.script->signature->args] = (kw_pages){pages, unit};
    return KW_OK;
}

static kw_status give(const kw_session *session, kw_job *job, int position, kw_array *array, kw_error *err)
{
    const kw_argument *arg = &job->problem.script->signature->args[position];

    if (job->given[position].values)
        return kw_fail(err, KW_ERROR_INPUT, "values for \"%s\" are given twice", arg->name);
    KW_TRY(check_extents(arg, job->problem.shape.values, array, err));
    for (size_t i = 0; i < array->count && arg->type->bytes == 4; i++)
        if (array->values[i] != (int32_t)array->values[i])
            return kw_fail(err, KW_ERROR_INPUT, "entry %zu of \"%s\" is %" PRId64 ", which does not fit in 32 bits", i,
                           arg->name, array->values[i]);
    return arg->hints.pages_dim >= 0 ? adopt_pages(session, job, arg, array, err) : KW_OK;
}

kw_status kw_job_give(const kw_session *session, kw_job *job, const char *name, kw_array *array, kw_error *err)
{
    int position;

    kw_status status = kw_job_find_steering(job, name, &position, err);
    if (status == KW_OK)
        status = give(session, job, position, array, err);
    if (status == KW_OK)
        job->given[position] = *array;
    else
        kw_array_free(array);
    *array = (kw_array){0};
    return status;
}

bool kw_job_has_given(const kw_job *job)
{
    for (int i = 0; i < KW_MAX_ARGS; i++)
        if (job->given[i].values)
            return true;
    return false;
}

kw_status kw_job_generator(const kw_job *job, const char **out, kw_error *err)
{
    const char *const *names = job->problem.script->description.profiles.names;
    int count = job->problem.script->description.profiles.count;
    kw_error why;

    *out = count > 0 ? names[0] : NULL;
    for (int i = 0; i < count; i++) {
        if (strcmp(job->profile, names[i]) == 0) {
            *out = names[i];
            return KW_OK;
        }
    }
    if (count == 0 || kw_job_has_given(job) || strcmp(job->profile, KW_DEFAULT_PROFILE) == 0)
        return KW_OK;
    kw_names_unknown(job->problem.script->signature->name, "generated profile", job->profile, names, count, &why);
    return kw_fail(err, KW_ERROR_INPUT, "%s; a profile of your own needs --input", why.message);
}

void kw_job_append_inputs(kw_text *text, const kw_job *job)
{
    const char *generator;
    kw_hash hash = {0};

    kw_job_generator(job, &generator, NULL);
    kw_text_printf(text, "%s", generator ? generator : "random");
    for (int i = 0; i < KW_MAX_ARGS; i++)
        kw_hash_add(&hash, job->given[i].values, job->given[i].count * sizeof(int64_t));
    if (kw_job_has_given(job))
        kw_text_printf(text, "+%s", hash.hex);
}

json_t *kw_job_to_json(const kw_session *session, const kw_job *job)
{
    const kw_key key = kw_problem_key(&job->problem);

    return json_pack("{s:s, s:o, s:s, s:s, s:s}", "kernel", key.signature->name, "shape",
                     kw_key_text(&key, KW_FORM_SHAPE), "device", session->device.name, "profile", job->profile,
                     "timing", kw_job_timing(job));
}
