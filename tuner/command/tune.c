/* autotune --shape */
#include "generator/nearest.h"
#include "runtime/jit/fallback.h"
#include "tuner/command/devices.h"

#include <string.h>

static bool differs_among(const json_t *finalists, const char *name, const json_t *value)
{
    const json_t *finalist;
    size_t i;

    json_array_foreach (finalists, i, finalist)
        if (!json_equal(json_object_get(json_object_get(finalist, "variant"), name), value))
            return true;
    return false;
}

/* A column for each parameter in which the finalists differ. */
static void print_finalists(const json_t *result)
{
    json_t *winner = json_object_get(result, "variant"), *finalists = json_copy(json_object_get(result, "finalists")),
           *finalist, *value;
    json_t *table = json_pack("[[ssss]]", "", "time (us)", "spread", "GB/s");
    const char *name;
    size_t i;

    if (json_array_size(finalists) == 0) /* an exported database keeps no trials */
        json_array_append(finalists, (json_t *)result);
    json_object_foreach (winner, name, value)
        if (differs_among(finalists, name, value))
            kw_columns_add(json_array_get(table, 0), "%s", name);
    json_array_foreach (finalists, i, finalist) {
        json_t *row = kw_columns_add_row(table), *variant = json_object_get(finalist, "variant");
        kw_columns_add(row, "%s", json_equal(variant, winner) ? "winner" : "");
        kw_columns_add(row, "%.2f", kw_json_number(finalist, "median_us"));
        kw_columns_add(row, "%.2f", kw_json_number(finalist, "spread_us"));
        kw_columns_add(row, "%.0f", kw_json_number(finalist, "gb_per_s"));
        json_object_foreach (winner, name, value)
            if (differs_among(finalists, name, value))
                kw_columns_add_value(row, json_object_get(variant, name));
    }
    kw_console_print_table(table);
    json_decref(finalists);
}

static void print_search(const json_t *result)
{
    const char *name, *separator = ": ";
    json_t *count;

    kw_console_print("%lld trials in %.1f s", kw_json_integer(result, "trials"), kw_json_number(result, "seconds"));
    json_object_foreach (json_object_get(result, "outcomes"), name, count) {
        if (json_integer_value(count) > 0) {
            kw_console_print("%s%lld %s", separator, json_integer_value(count), name);
            separator = ", ";
        }
    }
    kw_console_print("\n");
    if (json_object_get(result, "first_failure"))
        kw_console_print("first failure: %s\n", kw_json_string(result, "first_failure"));
}

static void print_result(const json_t *result, const char *database)
{
    static bool follows_another;

    kw_console_print("%s", follows_another ? "\n" : "");
    follows_another = true;
    kw_console_print("%s %s on %s (profile %s, %s L2)\n", kw_json_string(result, "kernel"),
                     kw_json_string(result, "key"), kw_json_string(result, "device"), kw_json_string(result, "profile"),
                     kw_json_string(result, "timing"));
    if (kw_json_flag(result, "from_database"))
        kw_console_print("already tuned; --force tunes again\n");
    else
        print_search(result);
    kw_console_print("\n");
    print_finalists(result);
    kw_console_print_pairs("\nwinner: ", json_object_get(result, "variant"));
    kw_console_print("stored in %s\n", database);
}

static kw_status build_untimed(kw_session *session, const kw_job *job, json_t *results, kw_error *err)
{
    json_t *chosen;

    KW_TRY(kw_fallback_choose(session->store, &job->problem, &session->device, job->profile, &chosen, err));
    kw_status status = kw_build_variant(session, &job->problem, chosen, results, err);
    json_decref(chosen);
    if (status == KW_OK)
        kw_console_print("No GPU: nothing was checked or timed here. Run the same command on one to tune.\n");
    return status;
}

/* What only the target and the database can tell: that some variant applies, and that there are inputs to tune on. */
static kw_status check_job(kw_setup *setup, const kw_job *job, kw_error *err)
{
    json_t *variant, *winner;
    const char *generator;

    KW_TRY(kw_problem_nearest(&job->problem, NULL, NULL, &variant, err));
    json_decref(variant);
    KW_TRY(kw_tune_read_winner(&setup->session, job, &winner, err));
    bool is_tuned = winner && strcmp(kw_json_string(winner, "timing"), kw_job_timing(job)) == 0;
    json_decref(winner);
    return is_tuned && !(setup->request->given & KW_OPT(FORCE)) ? KW_OK : kw_job_generator(job, &generator, err);
}

static kw_status tune_one(kw_setup *setup, const kw_job *job, json_t **result, kw_error *err)
{
    kw_effort effort;

    KW_TRY(kw_setup_effort(setup->request, &effort, err));
    KW_TRY(kw_tune(&setup->session, job, &effort, result, err));
    kw_console_lock();
    print_result(*result, setup->session.store->path);
    kw_console_unlock();
    return KW_OK;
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
