/* Compares one result with the reference's, in the way that the script chose. */
#ifndef KW_TUNER_WORKER_COMPARE_H
#define KW_TUNER_WORKER_COMPARE_H

#include "tuner/worker/workload.h"

/* Appends to `fault` if the result is wrong, and sets *is_hopeless too if any other result would be. */
kw_status kw_compare_result(const kw_workload *workload, const kw_tensor_data *tensor, kw_text *fault,
                            bool *is_hopeless, kw_error *err);

#endif
