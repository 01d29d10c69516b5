#include "tuner/worker/pace.h"

#include "core/clock.h"

#include <math.h>

void kw_pace_wait(kw_pace *pace, double burst_ns)
{
    double may_owe = fmax(0, KW_LONGEST_BURST_NS - burst_ns) / 1e9;

    while ((pace->owed_seconds = fmax(0, pace->rested_at - kw_clock_seconds())) > may_owe) {
        long rest_ns = (long)fmin(ceil(1e9 * (pace->owed_seconds - may_owe)), 1e8);
        nanosleep(&(struct timespec){0, rest_ns}, NULL);
    }
}

/* A rest cannot cool the GPU between the steps of one long call, so the rest that it earns has a limit. */
void kw_pace_count(kw_pace *pace, double burst_ns)
{
    pace->rested_at = kw_clock_seconds() + pace->owed_seconds + fmin(burst_ns, 4 * KW_LONGEST_BURST_NS) / 1e9;
}
