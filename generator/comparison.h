/* How one result is compared with the reference's, as the script's `tolerance` and `compare` chose. */
#ifndef KW_GENERATOR_COMPARISON_H
#define KW_GENERATOR_COMPARISON_H

#include "core/plan.h"

typedef struct kw_tolerance {
    double abs, rel;
    bool by_row; /* the bounds are on each last-axis row's norm, and not on each element */
} kw_tolerance;

enum {
    KW_LOAN_FAULTS = -1
};

/* A parameter of the script's own check that gets an address from the tuner, where the plan passes 0. */
typedef struct kw_loan {
    int16_t step, param;
    int16_t expected; /* the argument whose reference result is lent, or KW_LOAN_FAULTS */
} kw_loan;

typedef struct kw_result_comparison {
    kw_tolerance tolerance;
    bool exact;
    bool as_set;  /* exact, but in any order along the last axis */
    json_t *plan; /* borrowed: the script's own check, which replaces all of the above; or NULL */
    int loan_count;
    kw_loan loans[KW_MAX_STEPS * KW_MAX_PARAMS];
} kw_result_comparison;

/* Reads one argument's entry of what kw_problem_comparisons gave. */
void kw_comparison_parse(const json_t *comparisons, const kw_signature *signature, const kw_argument *arg,
                         kw_result_comparison *out);

#endif
