/*
 * The gaps between the fastest few times say how much a new best would win. Where they are bunched within the noise,
 * the search has found a floor, and a short run of trials without a gain ends it. Where the best stands alone, there
 * may be another like it, so the run must be longer.
 */
#include "tuner/search/progress.h"

#include <math.h>

#define NOISE 0.01      /* as a share of a time */
#define CLEAR_GAIN 0.04 /* it starts the run afresh; a smaller one takes back its share of the run */
#define LEAST_PATIENCE 44.0
#define MOST_PATIENCE 60.0
#define PATIENCE_A_NOISE 12.0 /* for each time that the noise fits between the first leader and the last */
#define SHARE_WITH_LOAN 0.55  /* of the patience: the lenders have looked far and wide already */

void kw_progress_add(kw_progress *progress, double time, double weight)
{
    progress->since_gain += weight;
    if (!isfinite(time))
        return;
    double gain = progress->count > 0 ? 1 - time / progress->fastest[0] : 1;
    progress->since_gain *= 1 - fmin(fmax(gain / CLEAR_GAIN, 0), 1);

    if (progress->count < KW_PROGRESS_LEADERS)
        progress->fastest[progress->count++] = INFINITY;
    for (int i = 0; i < progress->count; i++) {
        double slower = fmax(time, progress->fastest[i]);
        progress->fastest[i] = fmin(time, progress->fastest[i]);
        time = slower;
    }
}

double kw_progress_patience_left(const kw_progress *progress)
{
    if (progress->count < KW_PROGRESS_LEADERS)
        return INFINITY;
    double gap = progress->fastest[KW_PROGRESS_LEADERS - 1] / progress->fastest[0] - 1;
    double patience = fmin(fmax(PATIENCE_A_NOISE * gap / NOISE, LEAST_PATIENCE), MOST_PATIENCE);
    return patience * (progress->has_loan ? SHARE_WITH_LOAN : 1) - progress->since_gain;
}
