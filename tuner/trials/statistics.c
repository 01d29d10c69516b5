#include "tuner/trials/statistics.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_MARGIN 0.01

void kw_samples_add(kw_samples *samples, double ns)
{
    if (samples->count < KW_MAX_SAMPLES)
        samples->ns[samples->count++] = ns;
}

void kw_samples_add_all(kw_samples *samples, const kw_samples *more)
{
    for (int i = 0; i < more->count; i++)
        kw_samples_add(samples, more->ns[i]);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double quantile(const kw_samples *samples, double share)
{
    kw_samples sorted = *samples;

    if (sorted.count == 0)
        return 0;
    qsort(sorted.ns, (size_t)sorted.count, sizeof *sorted.ns, ascending);
    double place = share * (sorted.count - 1);
    int below = (int)place;
    int above = below + 1 < sorted.count ? below + 1 : below;
    return sorted.ns[below] + (place - below) * (sorted.ns[above] - sorted.ns[below]);
}

double kw_samples_median(const kw_samples *samples)
{
    return quantile(samples, 0.5);
}

double kw_samples_spread(const kw_samples *samples)
{
    return quantile(samples, 0.75) - quantile(samples, 0.25);
}

void kw_trial_set_time(kw_trial *trial, const kw_samples *samples)
{
    trial->median_ns = kw_samples_median(samples);
    trial->spread_ns = kw_samples_spread(samples);
}

double kw_trial_margin_ns(const kw_trial *a, const kw_trial *b)
{
    return fmax(a->spread_ns + b->spread_ns, LEAST_MARGIN * fmax(a->median_ns, b->median_ns));
}

double kw_gb_per_s(double bytes, double ns)
{
    return bytes / fmax(ns, 1);
}

void kw_timing_describe(json_t *object, double median_ns, double spread_ns, double bytes)
{
    json_object_update_new(object, json_pack("{s:f, s:f, s:f}", "median_us", median_ns / 1e3, "spread_us",
                                             spread_ns / 1e3, "gb_per_s", kw_gb_per_s(bytes, median_ns)));
}
