#include "tuner/trials/job.h"

#include "cache/keys.h"
#include "runtime/jit/maker.h"

#include <stdio.h>
#include <string.h>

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

    *out = (kw_job){.problem = {.script = script, .target = session->device.target}, .caller = session->options.caller};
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
    kw_batches_free(job->batches, job->batch_count);
    job->batches = NULL;
    job->batch_count = 0;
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

bool kw_job_has_given(const kw_job *job)
{
    return job->batch_count > 0 || job->caller;
}

kw_status kw_job_need_reference(const kw_job *job, kw_error *err)
{
    const kw_description *description = &job->problem.script->description;

    if (description->has_reference || job->caller)
        return KW_OK;
    return kw_fail(err, KW_ERROR_SCRIPT,
                   "%s: the kernel has no \"reference\"; add one, or tune it from Python with "
                   "kernel.tune(..., reference=function)",
                   description->place);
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
    kw_text_printf(text, "%s", job->caller ? "examples" : generator ? generator : "random");
    for (int number = 0; number < job->batch_count; number++) {
        const kw_array *given = job->batches[number].given;
        for (int i = 0; i < KW_MAX_ARGS; i++)
            kw_hash_add(&hash, given[i].values, given[i].count * sizeof(int64_t));
    }
    if (job->caller)
        kw_hash_add_string(&hash, job->caller);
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
