/* The user's own values for a job's steering inputs: one recorded batch, or several that are timed together. */
#ifndef KW_TUNER_TRIALS_BATCHES_H
#define KW_TUNER_TRIALS_BATCHES_H

#include "tuner/trials/job.h"

/*
 * Gives `array` to the first batch that lacks the input `name`; an array with one more axis than the input is a batch
 * for each entry of its first. Takes over `array`, whatever the result.
 */
kw_status kw_batches_add(kw_job *job, const char *name, kw_array *array, kw_error *err);

/*
 * Checks the batches once all are added, and sorts them, so that their order decides nothing. The job takes the shape
 * of the largest, with fewer pages if that is needed to bound the worker's cache.
 */
kw_status kw_batches_settle(const kw_session *session, kw_job *job, kw_error *err);

/* The mean cost of a call. `valid` counts the entries of each steering input in the worker's first set. */
kw_status kw_batches_cost(const kw_job *job, const int64_t *valid, kw_cost *out, kw_error *err);

#endif
