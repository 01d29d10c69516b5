#include "tuner/search/observations.h"

#include "core/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    THIRD = KW_MODEL_MAX_SAMPLES / 3
};

static void move(kw_observations *observations, int to, int from)
{
    observations->points[to] = observations->points[from];
    observations->times[to] = observations->times[from];
    observations->serials[to] = observations->serials[from];
}

/* The fastest third stays, to shape the peak. So does the newest third, or the model would repeat its mistakes. */
static void forget_one(kw_observations *observations, uint64_t *random)
{
    int at;

    do
        at = THIRD + (int)kw_random_below(random, observations->count - THIRD);
    while (observations->serials[at] >= observations->added - THIRD);
    for (observations->count--; at < observations->count; at++)
        move(observations, at, at + 1);
}

void kw_observations_add(kw_observations *observations, const kw_point *point, double time, uint64_t *random)
{
    if (observations->count == KW_MODEL_MAX_SAMPLES)
        forget_one(observations, random);
    int at = observations->count++;
    for (; at > 0 && observations->times[at - 1] > time; at--)
        move(observations, at, at - 1);
    observations->points[at] = *point;
    observations->times[at] = time;
    observations->serials[at] = observations->added++;
}

int kw_observations_count_timed(const kw_observations *observations)
{
    int count = observations->count;

    while (count > 0 && isinf(observations->times[count - 1]))
        count--;
    return count;
}

/* The square spends the model's attention on the fastest. A failure's is 0. */
static double merit_of(double time, double best_time)
{
    return isfinite(time) ? best_time / time * (best_time / time) : 0;
}

static int by_falling_merit(const void *left, const void *right)
{
    const kw_sample *a = left, *b = right;

    if (a->merit != b->merit)
        return a->merit > b->merit ? -1 : 1;
    return memcmp(&a->point, &b->point, sizeof a->point); /* a total order, so that every qsort agrees */
}

/* Each lender gets half of the room that is left: for its fastest trials, and as many spread evenly over the rest. */
void kw_observations_borrow(kw_observations *observations, const kw_point *points, const double *times, int count)
{
    kw_sample *all = calloc((size_t)count + 1, sizeof *all);
    double best_time = INFINITY;

    for (int i = 0; i < count; i++)
        best_time = times[i] > 0 ? fmin(best_time, times[i]) : best_time;
    if (!all || !isfinite(best_time)) {
        free(all);
        return;
    }
    observations->lenders++;
    for (int i = 0; i < count; i++)
        all[i] = (kw_sample){points[i], times[i] > 0 ? merit_of(times[i], best_time) : 0, observations->lenders};
    qsort(all, (size_t)count, sizeof *all, by_falling_merit);

    int room = (KW_MAX_BORROWED - observations->borrowed_count) / 2, taken = count < room ? count : room;
    int fastest = (taken + 1) / 2;
    for (int i = 0; i < taken; i++) {
        int at = i < fastest ? i : fastest + (int)((int64_t)(i - fastest) * (count - fastest) / (taken - fastest));
        observations->borrowed[observations->borrowed_count++] = all[at];
    }
    free(all);
}

static int descending(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

/*
 * A merit follows speed and not rank, so a wide plateau promises nothing once it has been reached, and the search moves
 * on. The slower half shares one merit with the failures: how bad a bad variant is says little about where the best is.
 */
int kw_observations_rate(const kw_observations *observations, kw_sample *samples)
{
    double merits[KW_MODEL_MAX_SAMPLES];
    int count = 0;

    for (; count < observations->count; count++)
        samples[count] =
            (kw_sample){observations->points[count], merit_of(observations->times[count], observations->times[0]), 0};
    for (int i = 0; i < observations->borrowed_count && count < KW_MODEL_MAX_SAMPLES; i++)
        samples[count++] = observations->borrowed[i];

    for (int i = 0; i < count; i++)
        merits[i] = samples[i].merit;
    qsort(merits, (size_t)count, sizeof *merits, descending);
    for (int i = 0; i < count; i++)
        samples[i].merit = fmax(samples[i].merit, merits[count / 2]);
    return count;
}
