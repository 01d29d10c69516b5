/* What a search has found so far: the variants that passed, and a count of those that did not. */
#ifndef KW_TUNER_TRIALS_FINDINGS_H
#define KW_TUNER_TRIALS_FINDINGS_H

#include "cache/runs.h"

typedef struct kw_tally {
    int trials;
    int resumed; /* of those, how many an earlier run had made */
    int outcomes[KW_OUTCOME_COUNT];
    kw_text first_failure;
    bool settled; /* it ended because the gains had stopped */
} kw_tally;

typedef struct kw_passed {
    json_t *variant;
    double median_ns;
    int number; /* of its trial, which settles a tie */
} kw_passed;

/* Starts as {0}. */
typedef struct kw_findings {
    kw_tally tally;
    kw_passed *passed;
    size_t passed_count, capacity;
    json_t *fallback; /* the variant that an untuned call would compile */
} kw_findings;

/* Counts a variant's first trial. `median_ns` is for one that passed, and `message` for one that did not. */
kw_status kw_findings_add(kw_findings *findings, json_t *variant, kw_outcome outcome, double median_ns,
                          const char *message, kw_error *err);

/* For a variant that fails a later check: it leaves `passed`, and its trial counts under this outcome. */
void kw_findings_reject(kw_findings *findings, const json_t *variant, kw_outcome outcome, const char *message);

/* 0 while none has passed. */
double kw_findings_best_ns(const kw_findings *findings);

/* Puts the fastest first. */
void kw_findings_sort(kw_findings *findings);
void kw_findings_free(kw_findings *findings);

#endif
