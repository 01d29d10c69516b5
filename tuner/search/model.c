/*
 * Two points are a distance apart that is a weighted sum of terms, and their merits correlate less as it grows. Every
 * axis has a `jump`, paid when the values differ at all, and so has the problem that a sample is from. Every trait
 * has a `slope`, paid for the square of the gap. With both, a block size can follow a trend and still have exceptions.
 */
#include "tuner/search/model.h"

#include "tuner/search/matrix.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_ROWS = KW_MODEL_MAX_SAMPLES + KW_MODEL_MAX_PENDING,
    MAX_TERMS = KW_SEARCH_MAX_AXES + 1 + KW_MAX_TRAITS
};

/* The priors. Weights are learnt as logarithms, each under a normal prior with a deviation of 1. */
#define PRIOR_DIAMETER 1.5     /* the distance between opposite corners of the grid */
#define PRIOR_ORDERED_JUMP 0.1 /* an ordered axis's jump, as a share of its slope */
#define PRIOR_SOURCE_JUMP 0.1
#define PRIOR_NOISE 0.03 /* as a share of the merits' variance */
#define PRIOR_RANGE 100  /* no weight leaves its prior by more than this factor */

/* A model that is fitted to the trials that it chose is too sure of itself, so its deviations count this much more. */
#define OPTIMISM 1.5

/* Of each kind of slope, as a share of an axis's part in the diameter. */
static const double trait_priors[KW_TRAIT_KIND_COUNT] = {
    [KW_TRAIT_SIZE] = 1, [KW_TRAIT_POWER_OF_TWO] = 0.3, [KW_TRAIT_ALIGNMENT] = 0.3, [KW_TRAIT_PRODUCT] = 2};

typedef struct weight {
    double value, prior, step, gradient, last_gradient;
} weight;

struct kw_model {
    int axis_count;
    const kw_traits *traits;
    int jump_count, term_count; /* the terms are the axes' jumps, the source's, and then the slopes */
    weight weights[MAX_TERMS], noise;
    float costs[MAX_TERMS]; /* the weights as they were at the last fit */

    int sample_count, row_count; /* the rows are the samples, then the assumed points */
    float coordinates[MAX_TERMS][MAX_ROWS];
    double factor[KW_MATRIX_ROW(MAX_ROWS)]; /* of the rows' correlations, noise included */
    double pulls[KW_MODEL_MAX_SAMPLES];     /* correlations^-1 (merits - mean) */
    double mean, variance, best, optimism;

    float distances[KW_MATRIX_ROW(MAX_ROWS)]; /* this and the rest serve find_gradients */
    double inverse[KW_MATRIX_ROW(KW_MODEL_MAX_SAMPLES)];
    double work[KW_MODEL_MAX_SAMPLES * KW_MODEL_MAX_SAMPLES];
};

static weight weight_around(double prior)
{
    return (weight){.value = prior, .prior = prior, .step = 0.2};
}

kw_model *kw_model_create(const kw_axis *axes, int axis_count, const kw_traits *traits)
{
    kw_model *model = calloc(1, sizeof *model);
    if (!model)
        return NULL;

    int varying = 0;
    for (int axis = 0; axis < axis_count; axis++)
        varying += axes[axis].count > 1;
    double share = PRIOR_DIAMETER / (varying > 0 ? varying : 1);
    model->traits = traits;
    model->axis_count = axis_count;
    model->jump_count = axis_count + 1;
    model->term_count = model->jump_count + traits->count;
    for (int axis = 0; axis < axis_count; axis++)
        model->weights[axis] = weight_around(share);
    model->weights[axis_count] = weight_around(PRIOR_SOURCE_JUMP);
    for (int i = 0; i < traits->count; i++) {
        const kw_trait *trait = &traits->items[i];
        model->weights[model->jump_count + i] = weight_around(share * trait_priors[trait->kind]);
        if (trait->kind == KW_TRAIT_SIZE)
            model->weights[trait->axis] = weight_around(share * PRIOR_ORDERED_JUMP);
    }
    model->noise = weight_around(PRIOR_NOISE);
    return model;
}

void kw_model_free(kw_model *model)
{
    free(model);
}

static void locate(const kw_model *model, const kw_point *point, int source, float *coordinates)
{
    for (int axis = 0; axis < model->axis_count; axis++)
        coordinates[axis] = point->at[axis];
    coordinates[model->axis_count] = (float)source;
    kw_traits_measure(model->traits, point, coordinates + model->jump_count);
}

/* A jump's coordinates are whole numbers and a slope's lie between 0 and 1, so one rule serves both. */
static float gap_between(float a, float b)
{
    float square = (a - b) * (a - b);
    return square < 1 ? square : 1;
}

static void measure_distances(const kw_model *model, const float *coordinates, float *restrict distances)
{
    for (int row = 0; row < model->row_count; row++)
        distances[row] = 0;
    for (int term = 0; term < model->term_count; term++)
        for (int row = 0; row < model->row_count; row++)
            distances[row] += model->costs[term] * gap_between(coordinates[term], model->coordinates[term][row]);
}

/* Matern 3/2, with `distance` as the squared radius. It allows for the kinks that kernel times have. */
static void correlate(const float *distances, int count, double *correlations)
{
    for (int i = 0; i < count; i++) {
        float r = sqrtf(3 * distances[i]);
        correlations[i] = (1 + r) * expf(-r);
    }
}

static float correlation_derivative_at(float distance)
{
    return -1.5f * expf(-sqrtf(3 * distance));
}

static void add_row(kw_model *model, const kw_point *point, int source)
{
    int row = model->row_count, start = KW_MATRIX_ROW(row);
    float coordinates[MAX_TERMS];

    locate(model, point, source, coordinates);
    measure_distances(model, coordinates, model->distances + start);
    correlate(model->distances + start, row, model->factor + start);
    model->factor[start + row] = 1 + model->noise.value;
    kw_matrix_factor(model->factor, row, row + 1);
    for (int term = 0; term < model->term_count; term++)
        model->coordinates[term][row] = coordinates[term];
    model->row_count++;
}

static void fit_merits(kw_model *model, const kw_sample *samples, bool is_bold)
{
    int count = model->sample_count;
    double centred[KW_MODEL_MAX_SAMPLES];
    double average = 0, worst = INFINITY;

    for (int i = 0; i < count; i++) {
        average += samples[i].merit / count;
        worst = fmin(worst, samples[i].merit);
    }
    model->mean = is_bold ? average : worst;
    model->optimism = is_bold ? OPTIMISM : 1;
    model->best = -INFINITY;
    for (int i = 0; i < count; i++) {
        model->pulls[i] = centred[i] = samples[i].merit - model->mean;
        model->best = fmax(model->best, samples[i].merit);
    }
    kw_matrix_solve(model->factor, count, model->pulls);
    model->variance = fmax(kw_vector_dot(centred, model->pulls, count) / count, 1e-12); /* all merits may be equal */
}

/* Of the samples' log likelihood, by each weight. */
static void find_gradients(kw_model *model)
{
    float by_distance[KW_MODEL_MAX_SAMPLES];

    kw_matrix_invert(model->factor, model->sample_count, model->work, model->inverse);
    for (int i = 0; i < model->sample_count; i++) {
        const double *inverse = model->inverse + KW_MATRIX_ROW(i), pull = model->pulls[i] / model->variance;
        model->noise.gradient += (pull * model->pulls[i] - inverse[i]) / 2;
        for (int j = 0; j < i; j++)
            by_distance[j] = (float)(pull * model->pulls[j] - inverse[j]) *
                             correlation_derivative_at(model->distances[KW_MATRIX_ROW(i) + j]);
        for (int term = 0; term < model->term_count; term++) {
            const float *coordinates = model->coordinates[term];
            float sum = 0;
            for (int j = 0; j < i; j++)
                sum += by_distance[j] * gap_between(coordinates[i], coordinates[j]);
            model->weights[term].gradient += sum;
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

void kw_model_fit(kw_model *model, const kw_sample *samples, int count, bool is_bold)
{
    for (int term = 0; term < model->term_count; term++)
        model->costs[term] = (float)model->weights[term].value;
    model->sample_count = count;
    model->row_count = 0;
    for (int i = 0; i < count; i++)
        add_row(model, &samples[i].point, samples[i].source);
    fit_merits(model, samples, is_bold);

    /* The new weights reach `costs` at the next fit, so this one stays consistent. */
    find_gradients(model);
    for (int term = 0; term < model->term_count; term++)
        nudge(&model->weights[term]);
    nudge(&model->noise);
}

/* Fills in the point's correlation with each row, and returns its predicted merit. */
static double predict(const kw_model *model, const kw_point *point, double *correlations)
{
    float coordinates[MAX_TERMS], distances[MAX_ROWS];

    locate(model, point, 0, coordinates);
    measure_distances(model, coordinates, distances);
    correlate(distances, model->row_count, correlations);
    return model->mean + kw_vector_dot(correlations, model->pulls, model->sample_count);
}

double kw_model_predict(const kw_model *model, const kw_point *point)
{
    double correlations[MAX_ROWS];

    return predict(model, point, correlations);
}

void kw_model_assume(kw_model *model, const kw_point *point)
{
    double correlations[MAX_ROWS];

    if (model->row_count == MAX_ROWS)
        return;
    model->best = fmax(model->best, predict(model, point, correlations));
    add_row(model, point, 0);
}

double kw_model_gain(const kw_model *model, const kw_point *point)
{
    double correlations[MAX_ROWS];
    double lead = predict(model, point, correlations) - model->best;

    kw_matrix_forward(model->factor, model->row_count, correlations);
    double unexplained = fmax(1 - kw_vector_dot(correlations, correlations, model->row_count), 1e-9);
    double deviation = model->optimism * sqrt(model->variance * unexplained), z = lead / deviation;
    return lead * erfc(-z / M_SQRT2) / 2 + deviation * exp(-z * z / 2) / sqrt(2 * M_PI);
}
