#include "tuner/check.h"

#include "cache/cubins.h"
#include "tuner/trials/checks.h"
#include "tuner/trials/dump.h"

#include <stdlib.h>

typedef struct checker {
    kw_trial trial;
    const char *folder;
    kw_check_report *report;
    bool is_over; /* further cases would tell no more, and each would cost a new worker */
} checker;

static kw_status add_case(checker *c, const char *name, const kw_reply *reply, kw_error *err)
{
    kw_check_report *report = c->report;
    kw_checked_case *cases = reallocarray(report->cases, report->count + 1, sizeof *cases);

    if (!cases)
        return kw_fail_memory(err);
    report->cases = cases;
    kw_checked_case *added = &cases[report->count++];
    *added = (kw_checked_case){.outcome = c->trial.outcome};
    report->failed += added->outcome != KW_OUTCOME_OK;
    kw_text_printf(&added->name, "%s", name);
    kw_text_printf(&added->faults, "%s", *reply->fault ? reply->fault : kw_text_string(&c->trial.message));
    return KW_OK;
}

static kw_status check_case(kw_runner *runner, const kw_test_case *test_case, const char *name, void *user,
                            kw_error *err)
{
    checker *c = user;
    kw_reply reply;
    kw_attempt attempt;

    c->trial.outcome = KW_OUTCOME_OK;
    kw_text_free(&c->trial.message);
    if (c->is_over)
        return KW_OK;
    KW_TRY(kw_checks_try(runner, test_case, name, &c->trial, &reply, &attempt, err));
    if (attempt != KW_ATTEMPT_MADE)
        return KW_OK;
    KW_TRY(add_case(c, name, &reply, err));
    c->is_over = c->trial.outcome == KW_OUTCOME_TIMEOUT || (c->trial.outcome == KW_OUTCOME_CRASHED && !test_case);

    bool is_first_failure = c->trial.outcome != KW_OUTCOME_OK && c->report->failed == 1;
    if (!c->folder || (test_case && !is_first_failure))
        return KW_OK;
    c->report->dumped = c->report->count - 1;
    bool has_results = c->trial.outcome == KW_OUTCOME_OK || c->trial.outcome == KW_OUTCOME_WRONG;
    return kw_dump_tensors(runner, test_case, has_results, c->folder, err);
}

static kw_status run_checks(kw_runner *runner, json_t *variant, checker *c, kw_error *err)
{
    KW_TRY(kw_runner_submit(runner, variant, err));
    kw_runner_take(runner, &c->trial);
    if (c->trial.outcome != KW_OUTCOME_OK)
        return kw_fail(err, KW_ERROR_COMPILE, "%s", kw_text_string(&c->trial.message));
    return kw_checks_each_case(runner, true, check_case, c, err);
}

kw_status kw_check_variant(kw_session *session, const kw_job *job, json_t *variant, const char *folder,
                           kw_check_report *out, kw_error *err)
{
    checker c = {.folder = folder, .report = out};
    kw_runner runner = {0};

    *out = (kw_check_report){0};
    KW_TRY(kw_runner_compile_ahead(session, job, variant, err));
    kw_status status = kw_runner_open(session, job, NULL, NULL, &runner, err);
    if (status == KW_OK)
        status = run_checks(&runner, variant, &c, err);
    if (status == KW_OK) /* for the next run, under another tool */
        status = kw_cubins_write(session->store, &c.trial.cubin, err);
    kw_runner_close(&runner);
    kw_trial_free(&c.trial);
    return status;
}

void kw_check_report_free(kw_check_report *report)
{
    for (size_t i = 0; i < report->count; i++) {
        kw_text_free(&report->cases[i].name);
        kw_text_free(&report->cases[i].faults);
    }
    free(report->cases);
    *report = (kw_check_report){0};
}
