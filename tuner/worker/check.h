/* Whether a variant does what the reference did, and nothing else. */
#ifndef KW_TUNER_WORKER_CHECK_H
#define KW_TUNER_WORKER_CHECK_H

#include "tuner/worker/workload.h"

typedef struct kw_check_result {
    kw_text fault;    /* a line for each, causes before their effects; empty when the variant is right */
    bool spoilt;      /* it wrote where it should not, so the workload cannot be trusted any more */
    bool is_hopeless; /* the reference gave a NaN that nothing can match */
} kw_check_result;

kw_status kw_check(kw_workload *workload, const kw_program *program, kw_check_result *out, kw_error *err);

#endif
