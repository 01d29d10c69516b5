/* autotune check */
#include "tuner/check.h"
#include "core/path.h"
#include "generator/nearest.h"
#include "tuner/command/commands.h"
#include "tuner/trials/hints.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static kw_status make_folder(const char *folder, kw_error *err)
{
    char path[PATH_MAX];

    if (!*folder || snprintf(path, sizeof path, "%s/", folder) >= (int)sizeof path)
        return kw_fail(err, KW_ERROR_INPUT, "--dump needs the name of a folder, under %d bytes", PATH_MAX);
    kw_path_make_folders(path);
    if (access(path, W_OK) != 0)
        return kw_fail(err, KW_ERROR_INPUT, "cannot write into the folder %.1000s: %s", folder, strerror(errno));
    return KW_OK;
}

/* What a call would run, with the changes of --set. */
static kw_status choose_variant(kw_setup *setup, const kw_job *job, json_t **out, kw_error *err)
{
    json_t *settings, *called = NULL;

    *out = NULL;
    kw_status status = kw_setup_settings(setup, &settings, err);
    if (status == KW_OK)
        status = kw_hints_called(&setup->session, job, &called, err);
    if (status == KW_OK)
        status = kw_problem_nearest(&job->problem, called, settings, out, err);
    json_decref(called);
    json_decref(settings);
    return status;
}

static json_t *show_case(kw_checked_case *checked)
{
    const char *outcome = kw_outcome_names[checked->outcome], *name = kw_text_string(&checked->name);
    json_t *faults = json_array();
    char *rest = NULL;

    kw_console_print("%-8s %s\n", outcome, name);
    for (char *line = checked->faults.data; line && (line = strtok_r(rest ? NULL : line, "\n", &rest));) {
        kw_console_print("%-8s   %s\n", "", line);
        json_array_append_new(faults, kw_json_text(line));
    }
    return json_pack("{s:o, s:s, s:o}", "case", kw_json_text(name), "outcome", outcome, "faults", faults);
}

static kw_status show_report(const kw_check_report *report, const char *folder, json_t *result, kw_error *err)
{
    json_t *cases = json_array();

    for (size_t i = 0; i < report->count; i++)
        json_array_append_new(cases, show_case(&report->cases[i]));
    json_object_set_new(result, "cases", cases);
    if (folder) {
        const char *name = kw_text_string(&report->cases[report->dumped].name);
        kw_console_print("\n%s has the tensors of %s\n", folder, name);
        json_object_set_new(result, "dumped", kw_json_text(name));
    }
    if (report->failed == 0)
        return KW_OK;
    kw_error_set(err, KW_ERROR_CUDA, "the variant failed %zu of %zu checks", report->failed, report->count);
    json_object_set_new(result, "error", json_string(err->message));
    return KW_ERROR_CUDA;
}

static kw_status check_job(kw_setup *setup, const kw_job *job, json_t *variant, json_t **result, kw_error *err)
{
    const char *folder = kw_request_value(setup->request, KW_OPT_DUMP, 0);
    kw_check_report report;

    if (!setup->session.has_gpu)
        return kw_session_need_worker(&setup->session, err);
    if (folder)
        KW_TRY(make_folder(folder, err));
    kw_setup_print_job(setup, job);
    kw_console_print(" (profile %s)\n", job->profile);
    kw_console_print_pairs("variant: ", variant);
    kw_console_print("\n");

    setup->script->wants_lines = true;
    kw_status status = kw_check_variant(&setup->session, job, variant, folder, &report, err);
    if (status == KW_OK) {
        *result = kw_job_to_json(&setup->session, job);
        json_object_del(*result, "timing");
        json_object_set(*result, "variant", variant);
        status = show_report(&report, folder, *result, err);
    }
    kw_check_report_free(&report);
    return status;
}

static kw_status check(kw_setup *setup, json_t **result, kw_error *err)
{
    json_t *variant = NULL;
    kw_job job = {0};

    kw_status status = kw_setup_job(setup, 0, &job, err);
    if (status == KW_OK)
        status = choose_variant(setup, &job, &variant, err);
    if (status == KW_OK)
        status = check_job(setup, &job, variant, result, err);
    json_decref(variant);
    kw_job_free(&job);
    return status;
}

kw_status kw_command_check(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, check, result, err);
}
