/* Smaller stand-ins for large tensors. A free dimension is in no key, so a winner for one value serves them all. */
#ifndef KW_TUNER_TRIALS_MEMORY_H
#define KW_TUNER_TRIALS_MEMORY_H

#include "tuner/trials/job.h"

/* Lowers the page count of each cache that a given input points into, to what 1 GiB holds. */
kw_status kw_memory_bound_caches(kw_job *job, kw_error *err);

/* Halves free dimensions while the job is too large for the memory that the session's worker found. */
kw_status kw_memory_fit(const kw_session *session, kw_job *job, kw_error *err);

#endif
