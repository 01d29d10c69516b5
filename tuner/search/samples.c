#include "tuner/search/samples.h"

#include "core/random.h"

#include <math.h>

enum {
    THIRD = KW_MODEL_MAX_SAMPLES / 3,
    RANK_OFFSET = 3 /* noise often decides the first few places, so they must not stand far apart */
};

static void move(kw_samples *samples, int to, int from)
{
    samples->points[to] = samples->points[from];
    samples->times[to] = samples->times[from];
    samples->serials[to] = samples->serials[from];
}

/* The fastest third stays, to shape the peak. So does the newest third, or the model would repeat its mistakes. */
static void forget_one(kw_samples *samples, uint64_t *random)
{
    int at;

    do
        at = THIRD + (int)kw_random_below(random, samples->count - THIRD);
    while (samples->serials[at] >= samples->added - THIRD);
    for (samples->count--; at < samples->count; at++)
        move(samples, at, at + 1);
}

void kw_samples_add(kw_samples *samples, const kw_point *point, double time, uint64_t *random)
{
    if (samples->count == KW_MODEL_MAX_SAMPLES)
        forget_one(samples, random);
    int at = samples->count++;
    for (; at > 0 && samples->times[at - 1] > time; at--)
        move(samples, at, at - 1);
    samples->points[at] = *point;
    samples->times[at] = time;
    samples->serials[at] = samples->added++;
}

int kw_samples_count_timed(const kw_samples *samples)
{
    int count = samples->count;

    while (count > 0 && isinf(samples->times[count - 1]))
        count--;
    return count;
}

/*
 * Ranks make the model indifferent to units and outliers, and their logarithm spends its attention on the fastest.
 * The slower half shares one rank with the failures: how bad a bad variant is says little about where the best is.
 */
void kw_samples_rate(const kw_samples *samples, double *merits)
{
    int rank = 0;

    for (int i = 0; i < samples->count; i++) {
        if (i <= samples->count / 2 && samples->times[i] > samples->times[rank])
            rank = i;
        merits[i] = -log(rank + RANK_OFFSET);
    }
}
