/* What limits a variant, by measuring it beside an empty launch and a probe that only reads. */
#ifndef KW_TUNER_EXPLAIN_H
#define KW_TUNER_EXPLAIN_H

#include "tuner/trials/job.h"

/* docs/tuning.md describes the result's fields and the verdict's rules. */
kw_status kw_explain(kw_session *session, const kw_job *job, json_t *variant, json_t **out, kw_error *err);

/* Adds `limit` and `verdict` to such a result, from its measurements alone. */
void kw_explain_judge(json_t *result);

#endif
