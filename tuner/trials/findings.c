#include "tuner/trials/findings.h"

#include <stdlib.h>

static void note_failure(kw_tally *tally, const json_t *variant, kw_outcome outcome, const char *message)
{
    if (tally->first_failure.size > 0)
        return;
    kw_json_append_pairs(&tally->first_failure, variant);
    kw_text_printf(&tally->first_failure, " (%s): %s", kw_outcome_names[outcome], message);
}

kw_status kw_findings_add(kw_findings *findings, json_t *variant, kw_outcome outcome, double median_ns,
                          const char *message, kw_error *err)
{
    findings->tally.trials++;
    findings->tally.outcomes[outcome]++;
    if (outcome != KW_OUTCOME_OK) {
        note_failure(&findings->tally, variant, outcome, message);
        return KW_OK;
    }
    if (findings->passed_count == findings->capacity) {
        size_t capacity = 2 * findings->capacity + 64;
        kw_passed *larger = reallocarray(findings->passed, capacity, sizeof *larger);
        if (!larger)
            return kw_fail_memory(err);
        findings->passed = larger;
        findings->capacity = capacity;
    }
    findings->passed[findings->passed_count++] = (kw_passed){json_incref(variant), median_ns, findings->tally.trials};
    return KW_OK;
}

void kw_findings_reject(kw_findings *findings, const json_t *variant, kw_outcome outcome, const char *message)
{
    note_failure(&findings->tally, variant, outcome, message);
    for (size_t i = 0; i < findings->passed_count; i++) {
        if (!json_equal(findings->passed[i].variant, variant))
            continue;
        json_decref(findings->passed[i].variant);
        findings->passed[i] = findings->passed[--findings->passed_count];
        findings->tally.outcomes[KW_OUTCOME_OK]--;
        findings->tally.outcomes[outcome]++;
        return;
    }
}

double kw_findings_best_ns(const kw_findings *findings)
{
    double best_ns = 0;

    for (size_t i = 0; i < findings->passed_count; i++)
        if (i == 0 || findings->passed[i].median_ns < best_ns)
            best_ns = findings->passed[i].median_ns;
    return best_ns;
}

static int by_time(const void *left, const void *right)
{
    const kw_passed *a = left, *b = right;

    if (a->median_ns != b->median_ns)
        return a->median_ns < b->median_ns ? -1 : 1;
    return a->number - b->number;
}

void kw_findings_sort(kw_findings *findings)
{
    if (findings->passed_count > 0)
        qsort(findings->passed, findings->passed_count, sizeof *findings->passed, by_time);
}

void kw_findings_free(kw_findings *findings)
{
    for (size_t i = 0; i < findings->passed_count; i++)
        json_decref(findings->passed[i].variant);
    free(findings->passed);
    json_decref(findings->fallback);
    kw_text_free(&findings->tally.first_failure);
    *findings = (kw_findings){0};
}
