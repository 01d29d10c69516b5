/*
 * A program that supplies example inputs, and perhaps the reference. python/kernwright/_caller.py is the other end.
 *
 * Each question has a connection of its own to the caller's abstract socket. It is {ask, shape} in JSON, and then any
 * blobs. The answer is {error, too_large} or else {has_reference}, and then any blobs. Arguments go in declared order,
 * without absent ones, and tensors in C order without gaps.
 *
 *   ask          the question's blobs      the answer's blobs
 *   inputs       none                      for each scalar, an int64 or a double; for each tensor that is read, its
 *                                          extents as int64 and then its data
 *   reference    each tensor that is read  each tensor that is written
 */
#ifndef KW_TUNER_WORKER_CALLER_H
#define KW_TUNER_WORKER_CALLER_H

#include "tuner/worker/workload.h"

/* Sets the scalars, and fills set 0 with the caller's examples, each cut or repeated to the workload's extents. */
kw_status kw_caller_ask_inputs(kw_workload *workload, bool *has_reference, kw_error *err);

/* Fills each result's `expected` with what the caller's reference makes of set 0. */
kw_status kw_caller_ask_reference(kw_workload *workload, kw_error *err);

#endif
