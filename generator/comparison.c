#include "generator/comparison.h"

void kw_comparison_parse(const json_t *comparisons, const kw_signature *signature, const kw_argument *arg,
                         kw_result_comparison *out)
{
    const json_t *json = json_object_get(comparisons, arg->name), *loan;
    size_t i;

    *out = (kw_result_comparison){
        .tolerance = {kw_json_number(json, "abs"), kw_json_number(json, "rel"), kw_json_flag(json, "by_row")},
        .exact = kw_json_flag(json, "exact"),
        .as_set = kw_json_flag(json, "as_set"),
        .plan = json_object_get(json, "plan"),
    };
    json_array_foreach (json_object_get(json, "lent"), i, loan) {
        const char *expected = kw_json_string(loan, "expected");
        if (i < KW_COUNT(out->loans))
            out->loans[out->loan_count++] = (kw_loan){
                .step = (int16_t)kw_json_integer(loan, "step"),
                .param = (int16_t)kw_json_integer(loan, "param"),
                .expected = (int16_t)(*expected ? kw_signature_find_arg(signature, expected) : KW_LOAN_FAULTS),
            };
    }
}
