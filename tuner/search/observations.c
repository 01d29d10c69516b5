#include "tuner/search/observations.h"

#include "core/random.h"

#include <math.h>

enum {
    THIRD = KW_MODEL_MAX_SAMPLES / 3,
    RANK_OFFSET = 3 /* noise often decides the first few places, so they must not stand far apart */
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

/*
 * Ranks make the model indifferent to units and outliers, and their logarithm spends its attention on the fastest.
 * The slower half shares one rank with the failures: how bad a bad variant is says little about where the best is.
 */
void kw_observations_rate(const kw_observations *observations, double *merits)
{
    int rank = 0;

    for (int i = 0; i < observations->count; i++) {
        if (i <= observations->count / 2 && observations->times[i] > observations->times[rank])
            rank = i;
        merits[i] = -log(rank + RANK_OFFSET);
    }
}
