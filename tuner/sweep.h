/* Timing chosen variants beside one another. It records their trials, and never changes a winner. */
#ifndef KW_TUNER_SWEEP_H
#define KW_TUNER_SWEEP_H

#include "tuner/trials/job.h"

/* Adds one parameter's values, an array, to a list of changes: each change so far is repeated with each value. */
kw_status kw_sweep_multiply(json_t **changes, const char *name, const json_t *values, kw_error *err);

/*
 * Applies each of `changes`, objects of valid settings, to `base`. Where the result declines, the nearest variant that
 * keeps those settings stands in. Gives {base, points}: each is as kw_trial_to_json, and a point also has `set`,
 * `also_changed`, and if both were timed `ratio` to the base and whether that is `beyond_noise`.
 */
kw_status kw_sweep(kw_session *session, const kw_job *job, json_t *base, const json_t *changes, bool thorough,
                   json_t **out, kw_error *err);

#endif
