/* autotune --shape */
#include "generator/nearest.h"
#include "tuner/command/devices.h"
#include "tuner/trials/hints.h"

#include <string.h>

static bool finalists_differ_in(const kw_tuning *tuning, const kw_parameter *parameter)
{
    const json_t *winners = kw_variant_get(tuning->winner.variant, parameter);

    for (size_t i = 0; i < tuning->finalist_count; i++)
        if (!json_equal(kw_variant_get(tuning->finalists[i].variant, parameter), winners))
            return true;
    return false;
}

static void add_finalist(json_t *row, const kw_space *space, const kw_tuning *tuning, const kw_finalist *finalist)
{
    kw_columns_add(row, "%s", json_equal(finalist->variant, tuning->winner.variant) ? "winner" : "");
    kw_columns_add(row, "%.2f", finalist->median_ns / 1e3);
    kw_columns_add(row, "%.2f", finalist->spread_ns / 1e3);
    kw_columns_add(row, "%.0f", kw_gb_per_s(tuning->bytes, finalist->median_ns));
    KW_FOR_EACH_PARAMETER (parameter, space)
        if (finalists_differ_in(tuning, parameter))
            kw_columns_add_value(row, kw_variant_get(finalist->variant, parameter));
}

/* A column for each parameter in which the finalists differ. */
static void print_finalists(const kw_space *space, const kw_tuning *tuning)
{
    json_t *table = json_pack("[[ssss]]", "", "time (us)", "spread", "GB/s");

    KW_FOR_EACH_PARAMETER (parameter, space)
        if (finalists_differ_in(tuning, parameter))
            kw_columns_add(json_array_get(table, 0), "%s", parameter->name);
    for (size_t i = 0; i < tuning->finalist_count; i++)
        add_finalist(kw_columns_add_row(table), space, tuning, &tuning->finalists[i]);
    if (tuning->finalist_count == 0)
        add_finalist(kw_columns_add_row(table), space, tuning, &tuning->winner);
    kw_console_print_table(table);
}

static void print_spending(const kw_spending *spent, double seconds)
{
    double rest = seconds - spent->compiling_seconds - spent->checking_seconds - spent->timing_seconds;

    kw_console_print("time: %.1f s compiling, %.1f s checking, %.1f s timing, %.1f s other; %lld compile%s took %.1f s "
                     "of the cores\n",
                     spent->compiling_seconds, spent->checking_seconds, spent->timing_seconds, rest > 0 ? rest : 0,
                     (long long)spent->compiles, spent->compiles == 1 ? "" : "s", spent->compile_core_seconds);
}

static void print_search(const kw_tuning *tuning)
{
    const kw_tally *tally = &tuning->tally;
    const char *separator = ": ";

    kw_console_print("%d trials in %.1f s", tally->trials, tuning->seconds);
    for (int outcome = 0; outcome < KW_OUTCOME_COUNT; outcome++) {
        if (tally->outcomes[outcome] > 0) {
            kw_console_print("%s%d %s", separator, tally->outcomes[outcome], kw_outcome_names[outcome]);
            separator = ", ";
        }
    }
    kw_console_print("%s\n", tally->settled ? "; the gains had stopped" : "");
    print_spending(&tuning->spending, tuning->seconds);
    if (tally->first_failure.size > 0)
        kw_console_print("first failure: %s\n", tally->first_failure.data);
    if (tally->trials - tally->outcomes[KW_OUTCOME_OK] > 1)
        kw_console_print("`autotune failures` lists them all\n");
}

static void print_tuning(const kw_session *session, const kw_job *job, const kw_tuning *tuning)
{
    static bool follows_another;
    const kw_script *script = job->problem.script;

    kw_console_print("%s", follows_another ? "\n" : "");
    follows_another = true;
    kw_console_print("%s %s on %s (profile %s, %s L2)\n", script->signature->name, kw_text_string(&tuning->key),
                     session->device.name, job->profile, tuning->timing);
    if (tuning->searched)
        print_search(tuning);
    else
        kw_console_print("already tuned; --force tunes again\n");
    kw_console_print("\n");
    print_finalists(script->space, tuning);
    kw_console_print_pairs("\nwinner: ", tuning->winner.variant);
    kw_console_print("stored in %s\n", session->store->path);
}

static kw_status build_untimed(kw_session *session, const kw_job *job, json_t *results, kw_error *err)
{
    kw_choice choice;

    kw_status status = kw_hints_untuned(session, &job->problem, job->profile, &choice, err);
    if (status == KW_OK)
        status = kw_build_variant(session, &job->problem, &choice, results, err);
    kw_choice_free(&choice);
    if (status == KW_OK)
        kw_console_print("No GPU: nothing was checked or timed here. Run the same command on one to tune.\n");
    return status;
}

/* What only the target and the database can tell: that some variant applies, and that there are inputs to tune on. */
static kw_status check_job(kw_setup *setup, const kw_job *job, kw_error *err)
{
    const char *generator;
    kw_tuning stored;
    json_t *variant;

    KW_TRY(kw_problem_nearest(&job->problem, NULL, NULL, &variant, err));
    json_decref(variant);
    kw_status status = kw_stored_winner_read(&setup->session, job, &stored, err);
    bool is_tuned = stored.winner.variant && strcmp(stored.timing, kw_job_timing(job)) == 0;
    kw_tuning_free(&stored);
    KW_TRY(status);
    return is_tuned && !(setup->request->given & KW_OPT(FORCE)) ? KW_OK : kw_job_generator(job, &generator, err);
}

static kw_status tune_one(kw_setup *setup, const kw_job *job, json_t **result, kw_error *err)
{
    kw_effort effort;
    kw_tuning tuning;

    KW_TRY(kw_setup_effort(setup->request, &effort, err));
    kw_status status = kw_tune(&setup->session, job, &effort, &tuning, err);
    if (status == KW_OK) {
        *result = kw_tuning_to_json(&setup->session, job, &tuning);
        kw_console_lock();
        print_tuning(&setup->session, job, &tuning);
        kw_console_unlock();
    }
    kw_tuning_free(&tuning);
    return status;
}

static kw_status tune_all(kw_setup *setup, json_t **results, kw_error *err)
{
    kw_status status = KW_OK;

    if (setup->session.has_gpu || setup->request->given & KW_OPT(REQUIRE_GPU))
        return kw_devices_run(setup, check_job, tune_one, results, err);
    KW_TRY(kw_setup_try_jobs(setup, check_job, err));
    *results = json_array();
    kw_session_tell(&setup->session, KW_NEWS_NOTE, "no GPU: %s; compiling only", setup->session.no_gpu.message);
    for (int i = 0; status == KW_OK && i < (int)json_array_size(setup->shapes); i++) {
        kw_job job;
        kw_console_print("%s", i ? "\n" : "");
        if ((status = kw_setup_job(setup, i, &job, err)) == KW_OK)
            status = build_untimed(&setup->session, &job, *results, err);
        kw_job_free(&job);
    }
    return status;
}

kw_status kw_command_tune(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, tune_all, result, err);
}
