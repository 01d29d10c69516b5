/* A Gaussian process over the grid. It predicts a merit, where more is better. */
#ifndef KW_TUNER_SEARCH_MODEL_H
#define KW_TUNER_SEARCH_MODEL_H

#include "tuner/search/traits.h"

/* A fit costs the cube of their sum, so these bound the cost of a proposal. */
enum {
    KW_MODEL_MAX_SAMPLES = 144,
    KW_MODEL_MAX_PENDING = KW_SEARCH_MAX_WINDOW
};

typedef struct kw_sample {
    kw_point point;
    double merit;
    int source; /* 0 for this problem; otherwise which like problem lent it */
} kw_sample;

typedef struct kw_model kw_model;

/* The traits outlive the model. NULL when memory runs out. */
kw_model *kw_model_create(const kw_axis *axes, int axis_count, const kw_traits *traits);
void kw_model_free(kw_model *model);

/*
 * Replaces the samples, of which there is at least one. Each fit also learns a little more of which axes matter. A bold
 * model hopes for much from points that are like no sample, and otherwise they are taken to be as bad as the worst.
 */
void kw_model_fit(kw_model *model, const kw_sample *samples, int count, bool is_bold);
double kw_model_predict(const kw_model *model, const kw_point *point);
/* Until the next fit, assumes that a point being tried turns out as predicted, so that its like gain little. */
void kw_model_assume(kw_model *model, const kw_point *point);
/* By how much the point is expected to improve on the best merit. */
double kw_model_gain(const kw_model *model, const kw_point *point);

#endif
