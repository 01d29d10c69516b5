/* What to measure: a kernel at a shape, on one kind of input, in one timing mode. */
#ifndef KW_TUNER_TRIALS_JOB_H
#define KW_TUNER_TRIALS_JOB_H

#include "core/names.h"
#include "tuner/formats/array.h"
#include "tuner/trials/session.h"

typedef struct kw_job {
    kw_problem problem;
    kw_shape asked; /* the problem's shape, before any page count was lowered */
    char profile[KW_NAME_BYTES];
    bool cold;       /* each call finds its inputs outside L2 */
    int batch_count; /* of the user's own values for steering inputs */
    kw_batch *batches;
    const char *caller; /* the session's */
} kw_job;

/* `profile` and `timing` may be NULL. Free `out` after a failure too. */
kw_status kw_job_init(const kw_session *session, kw_script *script, const char *shape, const char *profile,
                      const char *timing, kw_job *out, kw_error *err);
void kw_job_free(kw_job *job);

/* The position of an input that steers the work at this shape. */
kw_status kw_job_find_steering(const kw_job *job, const char *name, int *position, kw_error *err);

/* Whether any input is the user's own. */
bool kw_job_has_given(const kw_job *job);

/* Fails if neither the script nor a caller can say what is right. */
kw_status kw_job_need_reference(const kw_job *job, kw_error *err);

/* The script's generator for the job's profile; NULL when it has none. Fails for a profile that nothing can supply. */
kw_status kw_job_generator(const kw_job *job, const char **out, kw_error *err);

/* Names the inputs: the generator, then a hash of any given values. */
void kw_job_append_inputs(kw_text *text, const kw_job *job);

/* {kernel, shape, device, profile, timing}, with which the JSON of a sweep or an explanation starts. */
json_t *kw_job_to_json(const kw_session *session, const kw_job *job);

static inline const char *kw_job_timing(const kw_job *job)
{
    return job->cold ? "cold" : "warm";
}

#endif
