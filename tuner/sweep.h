/* Timing chosen variants beside one another. It records their trials, and never changes a winner. */
#ifndef KW_TUNER_SWEEP_H
#define KW_TUNER_SWEEP_H

#include "tuner/trials/finals.h"

typedef struct kw_sweep_point {
    const json_t *set;    /* borrowed: the change that was asked for */
    json_t *also_changed; /* what else differs from the base, so that the variant applies */
    size_t trial;         /* its position among the sweep's; several points may share one */
    bool is_compared;     /* both it and the base were timed; only then is the rest set */
    double ratio;         /* of its time to the base's */
    bool is_beyond_noise;
} kw_sweep_point;

typedef struct kw_sweep {
    kw_trials trials; /* the base's is first */
    kw_sweep_point *points;
    size_t point_count;
    double bytes;
} kw_sweep;

/* Adds one parameter's values, an array, to a list of changes: each change so far is repeated with each value. */
kw_status kw_sweep_multiply(json_t **changes, const char *name, const json_t *values, kw_error *err);

/*
 * Applies each of `changes`, objects of valid settings, to `base`. Where the result declines, the nearest variant that
 * keeps those settings stands in. Free `out` after a failure too.
 */
kw_status kw_sweep_run(kw_session *session, const kw_job *job, json_t *base, const json_t *changes, bool thorough,
                       kw_sweep *out, kw_error *err);
void kw_sweep_free(kw_sweep *sweep);

/* tuner/command/commands.h lists its fields. */
json_t *kw_sweep_to_json(const kw_session *session, const kw_job *job, const kw_sweep *sweep);

#endif
