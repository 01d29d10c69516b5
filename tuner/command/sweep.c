/* autotune sweep */
#include "tuner/sweep.h"
#include "tuner/command/commands.h"

#include <math.h>
#include <string.h>

enum {
    BAR_WIDTH = 30
};

/* Reads "name=1,2,4", or a bare name for all of its values. */
static kw_status vary(const kw_script *script, const char *text, json_t **changes, kw_error *err)
{
    char copy[KW_MAX_TYPED_BYTES], *rest;
    kw_status status = KW_OK;
    const kw_parameter *parameter;

    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return kw_fail(err, KW_ERROR_INPUT, "--vary is longer than the limit of %d bytes", KW_MAX_TYPED_BYTES);
    const char *name = strtok_r(copy, "= \t", &rest);
    KW_TRY(kw_space_find(script->space, name ? name : "", &parameter, err));

    json_t *values = json_array(), *value;
    for (const char *word; status == KW_OK && (word = strtok_r(NULL, "=, \t", &rest));)
        if ((status = kw_parameter_parse_value(parameter, word, &value, err)) == KW_OK)
            json_array_append_new(values, value);
    if (status == KW_OK && json_array_size(values) == 0 && strchr(text, '='))
        status = kw_fail(err, KW_ERROR_INPUT, "--vary %s has no values", text);
    if (status == KW_OK)
        status = kw_sweep_multiply(changes, parameter->name, json_array_size(values) ? values : parameter->values, err);
    json_decref(values);
    return status;
}

static void add_point(json_t *row, const kw_sweep *sweep, const kw_sweep_point *point, double slowest_ns)
{
    const kw_trial *trial = &sweep->trials.items[point->trial];
    kw_text note = {0};

    if (trial->outcome == KW_OUTCOME_OK) {
        kw_columns_add(row, "%.2f", trial->median_ns / 1e3);
        kw_columns_add(row, "%.2f", trial->spread_ns / 1e3);
        kw_columns_add(row, "%.0f", kw_gb_per_s(sweep->bytes, trial->median_ns));
        if (point->is_compared)
            kw_columns_add(row, "%+.1f%%", 100 * (point->ratio - 1));
        else
            kw_columns_add(row, "-");
        kw_columns_add(row, "%s", point->is_beyond_noise ? "*" : "");
        for (int i = 0; i < BAR_WIDTH; i++)
            kw_text_append(&note, i < ceil(BAR_WIDTH * trial->median_ns / slowest_ns) ? "#" : " ", 1);
    } else {
        for (int i = 0; i < 5; i++)
            kw_columns_add(row, "%s", i < 4 ? "-" : "");
        kw_text_printf(&note, "%s: %.300s", kw_outcome_names[trial->outcome], kw_text_string(&trial->message));
    }
    if (json_object_size(point->also_changed) > 0) {
        kw_text_printf(&note, "  with ");
        kw_json_append_pairs(&note, point->also_changed);
    }
    kw_columns_add(row, "%s", kw_text_string(&note));
    kw_text_free(&note);
}

static double slowest_point_ns(const kw_sweep *sweep)
{
    double slowest_ns = 0;

    for (size_t i = 0; i < sweep->point_count; i++) {
        const kw_trial *trial = &sweep->trials.items[sweep->points[i].trial];
        if (trial->outcome == KW_OUTCOME_OK)
            slowest_ns = fmax(slowest_ns, trial->median_ns);
    }
    return slowest_ns;
}

static void print_points(const kw_sweep *sweep)
{
    static const char *const titles[] = {"time (us)", "spread", "GB/s", "vs winner"};
    json_t *table = json_array(), *header = kw_columns_add_row(table), *value;
    double slowest_ns = slowest_point_ns(sweep);
    const char *name;

    json_object_foreach ((json_t *)sweep->points[0].set, name, value)
        kw_columns_add(header, "%s", name);
    for (size_t i = 0; i < KW_COUNT(titles); i++)
        kw_columns_add(header, "%s", titles[i]);
    for (const kw_sweep_point *point = sweep->points; point < sweep->points + sweep->point_count; point++) {
        json_t *row = kw_columns_add_row(table);
        json_object_foreach ((json_t *)point->set, name, value)
            kw_columns_add_value(row, value);
        add_point(row, sweep, point, slowest_ns);
    }
    kw_console_print_table(table);
}

static void print_sweep(const kw_setup *setup, const kw_job *job, const kw_sweep *sweep)
{
    const kw_trial *base = &sweep->trials.items[0];

    kw_setup_print_job(setup, job);
    kw_console_print(" (profile %s, %s L2)\n", job->profile, kw_job_timing(job));
    kw_console_print_pairs("winner: ", base->variant);
    if (base->outcome == KW_OUTCOME_OK)
        kw_console_print("timed now at %.2f us\n\n", base->median_ns / 1e3);
    else
        kw_console_print("it failed now: %s; tune again with --force\n\n", kw_text_string(&base->message));
    print_points(sweep);
    kw_console_print("\n* differs from the winner by more than noise\n");
}

static kw_status sweep_job(kw_setup *setup, const kw_job *job, const json_t *changes, json_t **result, kw_error *err)
{
    kw_effort effort;
    kw_sweep sweep;
    json_t *winner;

    KW_TRY(kw_setup_effort(setup->request, &effort, err));
    KW_TRY(kw_tune_need_winner(&setup->session, job, &effort, &winner, err));
    kw_status status = kw_sweep_run(&setup->session, job, winner, changes, false, &sweep, err);
    if (status == KW_OK) {
        *result = kw_sweep_to_json(&setup->session, job, &sweep);
        print_sweep(setup, job, &sweep);
    }
    kw_sweep_free(&sweep);
    json_decref(winner);
    return status;
}

static kw_status sweep(kw_setup *setup, json_t **result, kw_error *err)
{
    json_t *settings, *changes;
    kw_job job = {0};
    const char *text;

    kw_status status = kw_setup_settings(setup, &settings, err);
    changes = json_pack("[o]", settings);
    for (int i = 0; status == KW_OK && (text = kw_request_value(setup->request, KW_OPT_VARY, i)); i++)
        status = vary(setup->script, text, &changes, err);
    if (status == KW_OK)
        status = kw_setup_job(setup, 0, &job, err);
    if (status == KW_OK)
        status = sweep_job(setup, &job, changes, result, err);
    kw_job_free(&job);
    json_decref(changes);
    return status;
}

kw_status kw_command_sweep(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, sweep, result, err);
}
