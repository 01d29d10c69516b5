#include "tuner/trials/batches.h"

#include "tuner/trials/memory.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static int count_given(const kw_job *job, int position)
{
    int count = 0;

    while (count < job->batch_count && job->batches[count].given[position].values)
        count++;
    return count;
}

/* Copies `part`'s values. */
static kw_status add_one(kw_job *job, int position, kw_array part, kw_error *err)
{
    int number = count_given(job, position);
    const int64_t *values = part.values;

    if (number == KW_MAX_BATCHES)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" has more batches than the limit of %d; give a sample of them",
                       job->problem.script->signature->args[position].name, KW_MAX_BATCHES);
    if (!job->batches && !(job->batches = calloc(KW_MAX_BATCHES, sizeof *job->batches)))
        return kw_fail_memory(err);
    if (!(part.values = calloc(part.count + 1, sizeof *values)))
        return kw_fail_memory(err);
    memcpy(part.values, values, part.count * sizeof *values);
    job->batches[number].given[position] = part;
    job->batch_count += number == job->batch_count;
    return KW_OK;
}

static kw_status add(kw_job *job, const char *name, const kw_array *array, kw_error *err)
{
    int64_t extents[KW_MAX_RANK], elements;
    int position;

    KW_TRY(kw_job_find_steering(job, name, &position, err));
    const kw_argument *arg = &job->problem.script->signature->args[position];
    KW_TRY(kw_argument_extents(arg, job->asked.values, extents, &elements, err));
    if (array->rank != arg->rank + 1 || array->count == 0 ||
        memcmp(array->extents + 1, extents, (size_t)arg->rank * sizeof *extents) != 0)
        return add_one(job, position, *array, err);

    kw_array part = {.rank = arg->rank, .count = (size_t)elements};
    memcpy(part.extents, extents, (size_t)arg->rank * sizeof *extents);
    for (part.values = array->values; part.values < array->values + array->count; part.values += elements)
        KW_TRY(add_one(job, position, part, err));
    return KW_OK;
}

kw_status kw_batches_add(kw_job *job, const char *name, kw_array *array, kw_error *err)
{
    kw_status status = add(job, name, array, err);

    kw_array_free(array);
    return status;
}

static int64_t value_of(const kw_expr *extent, const kw_shape *shape)
{
    int64_t value;

    return kw_expr_evaluate(extent, shape->values, &value) ? value : INT64_MAX;
}

/* Changes a run-time dimension within the key, if that gives an extent which grows with it this size. */
static void solve(const kw_job *job, int position, const kw_expr *extent, int64_t size, kw_shape *shape)
{
    const kw_dim *dim = &job->problem.script->signature->dims[position];
    kw_bounds range =
        dim->kind == KW_DIM_BUCKET ? kw_dim_bucket(dim, job->asked.values[position]) : (kw_bounds){dim->min, dim->max};
    kw_shape tried = *shape;

    while (range.min < range.max) {
        tried.values[position] = range.max - (range.max - range.min) / 2;
        if (value_of(extent, &tried) <= size)
            range.min = tried.values[position];
        else
            range.max = tried.values[position] - 1;
    }
    tried.values[position] = range.min;
    if (range.min > 0 && range.min == kw_dim_round_down(dim, range.min) && value_of(extent, &tried) == size)
        *shape = tried;
}

static void read_sizes(const kw_job *job, const kw_argument *arg, const kw_array *array, kw_shape *shape)
{
    const kw_signature *signature = job->problem.script->signature;

    for (int axis = 0; array->rank == arg->rank && axis < arg->rank; axis++)
        for (int i = 0; i < signature->dim_count; i++)
            if (kw_dim_is_run_time(&signature->dims[i]) && value_of(&arg->extents[axis], shape) != array->extents[axis])
                solve(job, i, &arg->extents[axis], array->extents[axis], shape);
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

static kw_status check_values(const kw_argument *arg, const kw_shape *shape, const kw_array *array, kw_error *err)
{
    KW_TRY(check_extents(arg, shape->values, array, err));
    for (size_t i = 0; i < array->count && arg->type->bytes == 4; i++)
        if (array->values[i] != (int32_t)array->values[i])
            return kw_fail(err, KW_ERROR_INPUT, "entry %zu of \"%s\" is %" PRId64 ", which does not fit in 32 bits", i,
                           arg->name, array->values[i]);
    return KW_OK;
}

/* A lone batch has the job's shape. Each of several may be another size in its bucket. */
static kw_status measure_batch(const kw_job *job, kw_batch *batch, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;

    batch->shape = job->asked;
    for (int i = 0; job->batch_count > 1 && i < signature->arg_count; i++)
        if (batch->given[i].values)
            read_sizes(job, &signature->args[i], &batch->given[i], &batch->shape);
    for (int i = 0; i < signature->arg_count; i++) {
        const kw_argument *arg = &signature->args[i];
        kw_error why;
        if (!batch->given[i].values && job->batches[0].given[i].values)
            return kw_fail(err, KW_ERROR_INPUT, "there are %d batches, but only %d of \"%s\"; give it once for each",
                           job->batch_count, count_given(job, i), arg->name);
        if (!batch->given[i].values || check_values(arg, &batch->shape, &batch->given[i], &why) == KW_OK)
            continue;
        if (job->batch_count == 1)
            return kw_fail(err, why.status, "%s", why.message);
        return kw_fail(err, why.status, "in batch %d, %s", (int)(batch - job->batches) + 1, why.message);
    }
    return KW_OK;
}

/* Entries past the user's cache become -1 now, since moving pages around would bring them inside the worker's. */
static kw_status pad_outsiders(const kw_session *session, kw_job *job, int position, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;
    const kw_argument *arg = &signature->args[position];
    int dim = arg->hints.pages_dim;
    size_t outside = 0;

    for (kw_batch *batch = job->batches; batch < job->batches + job->batch_count; batch++) {
        const kw_array *array = &batch->given[position];
        int64_t unit = 0;
        if (!kw_expr_evaluate(&arg->hints.page_entries, batch->shape.values, &unit) || unit < 1)
            return kw_fail(err, KW_ERROR_SCRIPT, "\"%s\" points into pages that have no entries", arg->name);
        for (size_t i = 0; i < array->count; i++) {
            if (array->values[i] >= 0 && array->values[i] / unit >= batch->shape.values[dim]) {
                array->values[i] = -1;
                outside++;
            }
        }
    }
    if (outside > 0)
        kw_session_tell(session, KW_NEWS_WARNING,
                        "%zu entries of \"%s\" point past %s=%" PRId64
                        " and count as padding; is that the cache's size?",
                        outside, arg->name, signature->dims[dim].name, job->asked.values[dim]);
    return KW_OK;
}

static int largest_first(const void *a, const void *b)
{
    const kw_batch *first = a, *second = b;
    int order = 0;

    for (int i = 0; i < KW_MAX_DIMS; i++)
        if (first->shape.values[i] != second->shape.values[i])
            return first->shape.values[i] > second->shape.values[i] ? -1 : 1;
    for (int i = 0; i < KW_MAX_ARGS && order == 0; i++)
        if (first->given[i].values)
            order = memcmp(first->given[i].values, second->given[i].values, first->given[i].count * sizeof(int64_t));
    return order;
}

kw_status kw_batches_settle(const kw_session *session, kw_job *job, kw_error *err)
{
    const kw_signature *signature = job->problem.script->signature;

    if (job->batch_count == 0)
        return KW_OK;
    for (kw_batch *batch = job->batches; batch < job->batches + job->batch_count; batch++) {
        KW_TRY(measure_batch(job, batch, err));
    }
    for (int i = 0; i < signature->arg_count; i++)
        if (job->batches[0].given[i].values && signature->args[i].hints.pages_dim >= 0)
            KW_TRY(pad_outsiders(session, job, i, err));
    qsort(job->batches, (size_t)job->batch_count, sizeof *job->batches, largest_first);
    job->problem.shape = job->batches[0].shape;
    return kw_memory_bound_caches(job, err);
}

kw_status kw_batches_cost(const kw_job *job, const int64_t *valid, kw_cost *out, kw_error *err)
{
    KW_TRY(kw_problem_cost(&job->problem, valid, out, err));
    for (int number = 1; number < job->batch_count; number++) {
        kw_problem problem = job->problem;
        int64_t counts[KW_MAX_ARGS];
        kw_cost cost;
        problem.shape = kw_batch_shape(job->batches, number, &job->problem.shape);
        for (int i = 0; i < KW_MAX_ARGS; i++) {
            const kw_array *array = &job->batches[number].given[i];
            counts[i] = array->values ? 0 : valid[i];
            for (size_t at = 0; array->values && at < array->count; at++)
                counts[i] += array->values[at] >= 0;
        }
        KW_TRY(kw_problem_cost(&problem, counts, &cost, err));
        out->bytes += (cost.bytes - out->bytes) / (number + 1);
        out->flops += (cost.flops - out->flops) / (number + 1);
    }
    return KW_OK;
}
