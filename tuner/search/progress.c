/*
 * The gaps between the fastest few times say how much a new best would win. Where they are bunched within the noise,
 * the search has found a floor, and a short run of trials without a gain ends it. Where the best stands alone, there
 * may be another like it, so the run must be longer.
 */
#include "tuner/search/progress.h"

#include <math.h>

#define NOISE 0.01 /* as a share of a time */
#define FAMILIAR_WEIGHT 0.25
#define LEAST_PATIENCE 32.0
#define MOST_PATIENCE 128.0
#define PATIENCE_A_NOISE 16.0 /* for each time that the noise fits between the first leader and the last */

void kw_progress_add(kw_progress *progress, double time, bool is_new)
{
    double weight = is_new ? 1 : FAMILIAR_WEIGHT;

    progress->trials += weight;
    progress->since_gain += weight;
    if (!isfinite(time))
        return;
    if (progress->count == 0 || time < (1 - NOISE) * progress->mark) {
        progress->mark = time;
        progress->since_gain = 0;
    }
    if (progress->count < KW_PROGRESS_LEADERS)
        progress->fastest[progress->count++] = INFINITY;
    for (int i = 0; i < progress->count; i++) {
        double slower = fmax(time, progress->fastest[i]);
        progress->fastest[i] = fmin(time, progress->fastest[i]);
        time = slower;
    }
}

bool kw_progress_has_stopped(const kw_progress *progress)
{
    if (progress->count < KW_PROGRESS_LEADERS)
        return false;
    double gap = progress->fastest[KW_PROGRESS_LEADERS - 1] / progress->fastest[0] - 1;
    return progress->since_gain >= fmin(fmax(PATIENCE_A_NOISE * gap / NOISE, LEAST_PATIENCE), MOST_PATIENCE);
}
