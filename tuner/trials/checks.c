#include "tuner/trials/checks.h"

#include "core/plan.h"
#include "runtime/choose.h"

#include <math.h>

static bool is_in_key(const kw_problem *problem, const kw_shape *shape)
{
    const kw_signature *signature = problem->script->signature;
    kw_shape own = kw_shape_largest(signature, &problem->shape), other = kw_shape_largest(signature, shape);

    return kw_shape_distance(signature, &own, &other) == 0;
}

/* Whether resolution could ever lend this variant to another key's shape. */
static bool could_be_lent(const kw_runner *runner, const kw_trial *trial, const kw_shape *shape)
{
    kw_plan *plan;

    bool fits = kw_plan_parse(trial->cubin.plan, runner->job->problem.script->signature, &plan, NULL) == KW_OK &&
                kw_plan_fits(plan, shape->values, KW_BORROWED_WORKSPACE_BYTES, NULL) == KW_OK;
    kw_plan_free(plan);
    return fits;
}

/* Only such a test case has an excuse for not loading, since the job's own workload did. */
static bool is_larger(const kw_problem *problem, const kw_test_case *test_case)
{
    for (int i = 0; i < problem->script->signature->dim_count; i++)
        if (test_case->shape.values[i] > problem->shape.values[i])
            return true;
    return test_case->padded;
}

static void name_test_case(const kw_runner *runner, const kw_test_case *test_case, kw_text *name)
{
    kw_shape_append(name, runner->job->problem.script->signature, &test_case->shape, KW_FORM_SHAPE);
    kw_text_printf(name, "%s", test_case->batch > 0 ? ", on one of the given batches" : "");
    kw_text_printf(name, "%s%s%s", test_case->hostile ? ", on the hostile input " : "",
                   test_case->hostile ? test_case->generator : "", test_case->padded ? ", with padded strides" : "");
}

static kw_status load_test_case(kw_runner *runner, const kw_test_case *test_case, const char *name, bool *fits,
                                kw_error *err)
{
    kw_error why;

    kw_status status =
        kw_runner_load(runner, test_case, test_case && is_larger(&runner->job->problem, test_case) ? fits : NULL, &why);
    if (status != KW_OK)
        return test_case ? kw_fail(err, status, "%s (at %s)", why.message, name)
                         : kw_fail(err, status, "%s", why.message);
    if (!*fits) {
        kw_session_tell(runner->session, KW_NEWS_WARNING, "one check was left out as too large (at %s)", name);
        json_array_append_new(runner->unchecked, kw_json_text(name));
    }
    return KW_OK;
}

kw_status kw_checks_try(kw_runner *runner, const kw_test_case *test_case, const char *name, kw_trial *trial,
                        kw_reply *reply, kw_attempt *attempt, kw_error *err)
{
    bool outside = test_case && !is_in_key(&runner->job->problem, &test_case->shape);
    bool fits = true;

    *attempt = KW_ATTEMPT_NEEDLESS;
    if (outside && !could_be_lent(runner, trial, &test_case->shape))
        return KW_OK;
    KW_TRY(load_test_case(runner, test_case, name, &fits, err));
    *attempt = fits ? KW_ATTEMPT_MADE : KW_ATTEMPT_TOO_LARGE;
    if (!fits)
        return KW_OK;
    KW_TRY(kw_runner_visit(runner, trial, (kw_visit){test_case, .check = true}, reply, err));
    /* A launch that is refused is never silently wrong, but a winner must serve the whole of its own key. */
    if (outside && trial->outcome == KW_OUTCOME_DECLINED) {
        *attempt = KW_ATTEMPT_NEEDLESS;
        trial->outcome = KW_OUTCOME_OK;
        kw_text_free(&trial->message);
    }
    return KW_OK;
}

static kw_status check_each(kw_runner *runner, const kw_test_case *test_case, const char *name, void *user,
                            kw_error *err)
{
    kw_trials *trials = user;
    kw_attempt attempt = KW_ATTEMPT_MADE;
    kw_reply reply;

    for (kw_trial *trial = trials->items; trial < trials->items + trials->count && attempt != KW_ATTEMPT_TOO_LARGE;
         trial++) {
        if (trial->outcome != KW_OUTCOME_OK)
            continue;
        KW_TRY(kw_checks_try(runner, test_case, name, trial, &reply, &attempt, err));
        if (test_case && trial->outcome != KW_OUTCOME_OK)
            kw_text_printf(&trial->message, " (at %s)", name);
        KW_TRY(kw_runner_record_if_failed(runner, trial, err));
    }
    return KW_OK;
}

typedef struct visitor {
    kw_case_visitor *visit;
    void *user;
} visitor;

static kw_status check_in(kw_runner *runner, const kw_test_case *test_case, const visitor *v, kw_error *err)
{
    kw_text name = {0};

    name_test_case(runner, test_case ? test_case : &(kw_test_case){.shape = runner->job->problem.shape}, &name);
    kw_status status = v->visit(runner, test_case, kw_text_string(&name), v->user, err);
    kw_text_free(&name);
    return status;
}

static bool has_strides(const kw_signature *signature)
{
    return signature->symbols.count > signature->dim_count + 1;
}

/* A bucket's two edges, and values on either side that are no round number; for a free dimension, one other value. */
static kw_status check_along(kw_runner *runner, int position, kw_test_case test_case, const visitor *v, kw_error *err)
{
    const kw_dim *dim = &runner->job->problem.script->signature->dims[position];
    int64_t own = test_case.shape.values[position], tried[5] = {own};
    kw_bounds bucket = kw_dim_bucket(dim, own);
    int64_t wanted[] = {own / 3 + 1, bucket.min, bucket.max, 2 * bucket.max + 1};
    size_t count = 1;

    if (dim->kind == KW_DIM_BUCKET)
        wanted[0] = bucket.min / 3;
    for (size_t i = 0; i < (dim->kind == KW_DIM_BUCKET ? KW_COUNT(wanted) : 1); i++) {
        int64_t value = (int64_t)fmin(fmax(fmax((double)wanted[i], (double)dim->min), 1), (double)dim->max);
        value = kw_dim_round_up(dim, value);
        bool is_new = true;
        for (size_t j = 0; j < count; j++)
            is_new = is_new && tried[j] != value;
        tried[count++] = test_case.shape.values[position] = value;
        if (is_new)
            KW_TRY(check_in(runner, &test_case, v, err));
    }
    return KW_OK;
}

static kw_status check_thoroughly(kw_runner *runner, const visitor *v, kw_error *err)
{
    const kw_script *script = runner->job->problem.script;
    kw_test_case test_case = {.shape = runner->job->problem.shape};
    const kw_generators *hostile = &script->description.hostile;

    KW_TRY(kw_job_generator(runner->job, &test_case.generator, err));
    for (int batch = 1; batch < runner->job->batch_count; batch++) {
        const kw_shape shape = kw_batch_shape(runner->job->batches, batch, &test_case.shape);
        KW_TRY(check_in(runner, &(kw_test_case){shape, test_case.generator, .batch = batch}, v, err));
    }
    for (int dim = 0; dim < script->signature->dim_count; dim++)
        if (kw_dim_is_run_time(&script->signature->dims[dim]))
            KW_TRY(check_along(runner, dim, test_case, v, err));
    test_case.padded = true;
    if (has_strides(script->signature))
        KW_TRY(check_in(runner, &test_case, v, err));
    for (int i = 0; i < hostile->count; i++)
        KW_TRY(check_in(runner, &(kw_test_case){test_case.shape, hostile->names[i], .hostile = true}, v, err));
    return KW_OK;
}

kw_status kw_checks_each_case(kw_runner *runner, bool thorough, kw_case_visitor *visit, void *user, kw_error *err)
{
    const visitor v = {visit, user};

    KW_TRY(check_in(runner, NULL, &v, err));
    return thorough ? check_thoroughly(runner, &v, err) : KW_OK;
}

kw_status kw_checks_run(kw_runner *runner, kw_trials *trials, bool thorough, kw_error *err)
{
    return kw_checks_each_case(runner, thorough, check_each, trials, err);
}
