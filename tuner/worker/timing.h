/* Timing with CUDA graphs: many calls are captured, and a replay's time is divided among them. */
#ifndef KW_TUNER_WORKER_TIMING_H
#define KW_TUNER_WORKER_TIMING_H

#include "tuner/trials/statistics.h"
#include "tuner/worker/gpu.h"
#include "tuner/worker/pace.h"

typedef struct kw_timing {
    const kw_gpu *gpu;
    kw_pace *pace;
    kw_status (*enqueue)(void *user, int set, kw_error *err);
    void *user;
    int set_count;
    int sample_count;
    double cutoff_ns; /* one sample is enough for anything slower; 0 for no cutoff */
} kw_timing;

/* How many sets of this many bytes push one another out of L2. */
int kw_timing_sets(const kw_gpu *gpu, double bytes);

kw_status kw_timing_run(const kw_timing *timing, kw_samples *samples, kw_error *err);

#endif
