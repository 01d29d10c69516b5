/* Runs one variant through every check that a finalist gets, and goes on past a failure. It records nothing. */
#ifndef KW_TUNER_CHECK_H
#define KW_TUNER_CHECK_H

#include "tuner/trials/runner.h"

/* The variant on one test case. */
typedef struct kw_checked_case {
    kw_text name;
    kw_outcome outcome;
    kw_text faults; /* one a line */
} kw_checked_case;

typedef struct kw_check_report {
    size_t count, failed;
    kw_checked_case *cases;
    size_t dumped; /* which of them is in the folder */
} kw_check_report;

/* With a `folder`, writes there the tensors of the first case that fails, or else of the job's own. Free `out` always.
 */
kw_status kw_check_variant(kw_session *session, const kw_job *job, json_t *variant, const char *folder,
                           kw_check_report *out, kw_error *err);
void kw_check_report_free(kw_check_report *report);

#endif
