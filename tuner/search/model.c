/*
 * Two points are a distance apart that is a weighted sum over the axes, and their merits correlate less as it grows.
 * Every axis has a `jump` weight, paid when the values differ at all. An ordered axis also has a `slope` weight, paid
 * for how far apart they are. With both, a block size can follow a trend and still favour its powers of two.
 */
#include "tuner/search/model.h"

#include "tuner/search/matrix.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ROWS = KW_MODEL_MAX_SAMPLES + KW_MODEL_MAX_PENDING
};

/* The priors. Weights are learnt as logarithms, each under a normal prior with a deviation of 1. */
#define PRIOR_DIAMETER 1.5     /* the distance between opposite corners of the grid */
#define PRIOR_ORDERED_JUMP 0.1 /* an ordered axis's jump, as a share of its slope */
#define PRIOR_NOISE 0.03       /* as a share of the merits' variance */
#define PRIOR_RANGE 100        /* no weight leaves its prior by more than this factor */

typedef struct weight {
    double value, prior, step, gradient, last_gradient;
} weight;

struct kw_model {
    int axis_count;
    kw_axis axes[KW_SEARCH_MAX_AXES];
    weight jump[KW_SEARCH_MAX_AXES], slope[KW_SEARCH_MAX_AXES], noise;
    double costs[KW_SEARCH_MAX_AXES][KW_SEARCH_MAX_VALUES]; /* an axis's share of the distance, by gap in position */

    int sample_count, row_count; /* the rows are the samples, then the assumed points */
    kw_point points[MAX_ROWS];
    double factor[KW_MATRIX_ROW(MAX_ROWS)]; /* of the rows' correlations, noise included */
    double pulls[KW_MODEL_MAX_SAMPLES];     /* correlations^-1 (merits - mean) */
    double mean, variance, best;

    double distances[KW_MATRIX_ROW(MAX_ROWS)]; /* this and the rest serve find_gradients */
    double inverse[KW_MATRIX_ROW(KW_MODEL_MAX_SAMPLES)];
    double work[KW_MODEL_MAX_SAMPLES * KW_MODEL_MAX_SAMPLES];
};

static weight weight_around(double prior)
{
    return (weight){.value = prior, .prior = prior, .step = 0.2};
}

/* The squared gap on an axis of length 1; 0 where a jump says all there is to say. */
static double spread(const kw_axis *axis, int gap)
{
    if (!axis->ordered || axis->count <= 2)
        return 0;
    return (double)(gap * gap) / ((axis->count - 1) * (axis->count - 1));
}

kw_model *kw_model_create(const kw_axis *axes, int axis_count)
{
    kw_model *model = calloc(1, sizeof *model);
    if (!model)
        return NULL;

    int varying = 0;
    for (int axis = 0; axis < axis_count; axis++)
        varying += axes[axis].count > 1;
    double share = PRIOR_DIAMETER / (varying > 0 ? varying : 1);
    model->axis_count = axis_count;
    for (int axis = 0; axis < axis_count; axis++) {
        model->axes[axis] = axes[axis];
        model->slope[axis] = weight_around(share);
        model->jump[axis] = weight_around(spread(&axes[axis], 1) > 0 ? share * PRIOR_ORDERED_JUMP : share);
    }
    model->noise = weight_around(PRIOR_NOISE);
    return model;
}

void kw_model_free(kw_model *model)
{
    free(model);
}

static double distance_between(const kw_model *model, const kw_point *a, const kw_point *b)
{
    double sum = 0;

    for (int axis = 0; axis < model->axis_count; axis++)
        sum += model->costs[axis][abs(a->at[axis] - b->at[axis])];
    return sum;
}

/* Matern 3/2, with `distance` as the squared radius. It allows for the kinks that kernel times have. */
static double correlation_at(double distance)
{
    double r = sqrt(3 * distance);
    return (1 + r) * exp(-r);
}

static double correlation_derivative_at(double distance)
{
    return -1.5 * exp(-sqrt(3 * distance));
}

static void add_row(kw_model *model, const kw_point *point)
{
    int row = model->row_count++, start = KW_MATRIX_ROW(row);

    model->points[row] = *point;
    for (int i = 0; i < row; i++) {
        model->distances[start + i] = distance_between(model, point, &model->points[i]);
        model->factor[start + i] = correlation_at(model->distances[start + i]);
    }
    model->factor[start + row] = 1 + model->noise.value;
    kw_matrix_factor(model->factor, row, row + 1);
}

static void fit_merits(kw_model *model, const double *merits)
{
    int count = model->sample_count;
    double centred[KW_MODEL_MAX_SAMPLES];

    model->mean = 0;
    for (int i = 0; i < count; i++)
        model->mean += merits[i] / count;
    model->best = -INFINITY;
    for (int i = 0; i < count; i++) {
        model->pulls[i] = centred[i] = merits[i] - model->mean;
        model->best = fmax(model->best, merits[i]);
    }
    kw_matrix_solve(model->factor, count, model->pulls);
    model->variance = fmax(kw_vector_dot(centred, model->pulls, count) / count, 1e-12); /* all merits may be equal */
}

/* Of the samples' log likelihood, by each weight. */
static void find_gradients(kw_model *model)
{
    kw_matrix_invert(model->factor, model->sample_count, model->work, model->inverse);
    for (int i = 0; i < model->sample_count; i++) {
        for (int j = 0; j <= i; j++) {
            int at = KW_MATRIX_ROW(i) + j;
            double by_entry = model->pulls[i] * model->pulls[j] / model->variance - model->inverse[at];
            if (j == i) {
                model->noise.gradient += by_entry / 2;
                continue;
            }
            double by_distance = by_entry * correlation_derivative_at(model->distances[at]);
            for (int axis = 0; axis < model->axis_count; axis++) {
                int gap = abs(model->points[i].at[axis] - model->points[j].at[axis]);
                model->jump[axis].gradient += by_distance * (gap > 0);
                model->slope[axis].gradient += by_distance * spread(&model->axes[axis], gap);
            }
        }
    }
}

/* Only the gradient's sign counts, so no learning rate has to suit every space. The step grows while the sign holds. */
static void nudge(weight *w)
{
    double gradient = w->gradient * w->value - log(w->value / w->prior);

    w->step = gradient * w->last_gradient < 0 ? fmax(w->step / 2, 0.05) : fmin(w->step * 1.2, 0.5);
    w->value *= exp(gradient > 0 ? w->step : -w->step);
    w->value = fmin(fmax(w->value, w->prior / PRIOR_RANGE), w->prior * PRIOR_RANGE);
    w->last_gradient = gradient;
    w->gradient = 0;
}

void kw_model_fit(kw_model *model, const kw_point *points, const double *merits, int count)
{
    for (int axis = 0; axis < model->axis_count; axis++)
        for (int gap = 1; gap < model->axes[axis].count; gap++)
            model->costs[axis][gap] =
                model->jump[axis].value + model->slope[axis].value * spread(&model->axes[axis], gap);
    model->sample_count = count;
    model->row_count = 0;
    for (int i = 0; i < count; i++)
        add_row(model, &points[i]);
    fit_merits(model, merits);

    /* The new weights reach `costs` at the next fit, so this one stays consistent. */
    find_gradients(model);
    for (int axis = 0; axis < model->axis_count; axis++) {
        nudge(&model->jump[axis]);
        nudge(&model->slope[axis]);
    }
    nudge(&model->noise);
}

/* Fills in the point's correlation with each row, and returns its predicted merit. */
static double predict(const kw_model *model, const kw_point *point, double *correlations)
{
    for (int i = 0; i < model->row_count; i++)
        correlations[i] = correlation_at(distance_between(model, point, &model->points[i]));
    return model->mean + kw_vector_dot(correlations, model->pulls, model->sample_count);
}

void kw_model_assume(kw_model *model, const kw_point *point)
{
    double correlations[MAX_ROWS];

    if (model->row_count == MAX_ROWS)
        return;
    model->best = fmax(model->best, predict(model, point, correlations));
    add_row(model, point);
}

double kw_model_gain(const kw_model *model, const kw_point *point)
{
    double correlations[MAX_ROWS];
    double lead = predict(model, point, correlations) - model->best;

    kw_matrix_forward(model->factor, model->row_count, correlations);
    double unexplained = fmax(1 - kw_vector_dot(correlations, correlations, model->row_count), 1e-9);
    double deviation = sqrt(model->variance * unexplained), z = lead / deviation;
    return lead * erfc(-z / M_SQRT2) / 2 + deviation * exp(-z * z / 2) / sqrt(2 * M_PI);
}
