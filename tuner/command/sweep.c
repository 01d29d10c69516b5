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

static void add_point(json_t *row, const json_t *point, double slowest_us)
{
    const json_t *also = json_object_get(point, "also_changed");
    double time = kw_json_number(point, "median_us");
    kw_text note = {0};

    if (time > 0) {
        kw_columns_add(row, "%.2f", time);
        kw_columns_add(row, "%.2f", kw_json_number(point, "spread_us"));
        kw_columns_add(row, "%.0f", kw_json_number(point, "gb_per_s"));
        if (json_object_get(point, "ratio"))
            kw_columns_add(row, "%+.1f%%", 100 * (kw_json_number(point, "ratio") - 1));
        else
            kw_columns_add(row, "-");
        kw_columns_add(row, "%s", kw_json_flag(point, "beyond_noise") ? "*" : "");
        for (int i = 0; i < BAR_WIDTH; i++)
            kw_text_append(&note, i < ceil(BAR_WIDTH * time / slowest_us) ? "#" : " ", 1);
    } else {
        for (int i = 0; i < 5; i++)
            kw_columns_add(row, "%s", i < 4 ? "-" : "");
        kw_text_printf(&note, "%s: %.300s", kw_json_string(point, "outcome"), kw_json_string(point, "message"));
    }
    if (json_object_size(also) > 0) {
        kw_text_printf(&note, "  with ");
        kw_json_append_pairs(&note, also);
    }
    kw_columns_add(row, "%s", kw_text_string(&note));
    kw_text_free(&note);
}

static void print_sweep(const json_t *sweep)
{
    json_t *points = json_object_get(sweep, "points"), *base = json_object_get(sweep, "base"), *point, *value;
    json_t *table = json_array(), *header = kw_columns_add_row(table);
    double slowest_us = 0;
    const char *name;
    size_t i;

    kw_console_print("%s %s on %s (profile %s, %s L2)\n", kw_json_string(sweep, "kernel"),
                     kw_json_string(sweep, "shape"), kw_json_string(sweep, "device"), kw_json_string(sweep, "profile"),
                     kw_json_string(sweep, "timing"));
    kw_console_print_pairs("winner: ", json_object_get(base, "variant"));
    if (json_object_get(base, "median_us"))
        kw_console_print("timed now at %.2f us\n\n", kw_json_number(base, "median_us"));
    else
        kw_console_print("it failed now: %s; tune again with --force\n\n", kw_json_string(base, "message"));

    json_object_foreach (json_object_get(json_array_get(points, 0), "set"), name, value)
        kw_columns_add(header, "%s", name);
    json_t *titles = json_pack("[ssss]", "time (us)", "spread", "GB/s", "vs winner");
    json_array_extend(header, titles);
    json_decref(titles);
    json_array_foreach (points, i, point)
        slowest_us = fmax(slowest_us, kw_json_number(point, "median_us"));
    json_array_foreach (points, i, point) {
        json_t *row = kw_columns_add_row(table);
        json_object_foreach (json_object_get(point, "set"), name, value)
            kw_columns_add_value(row, value);
        add_point(row, point, slowest_us);
    }
    kw_console_print_table(table);
    kw_console_print("\n* differs from the winner by more than noise\n");
}

static kw_status sweep_job(kw_setup *setup, const kw_job *job, const json_t *changes, json_t **result, kw_error *err)
{
    kw_effort effort;
    json_t *winner;

    KW_TRY(kw_setup_effort(setup->request, &effort, err));
    KW_TRY(kw_tune_need_winner(&setup->session, job, &effort, &winner, err));
    kw_status status = kw_sweep(&setup->session, job, winner, changes, false, result, err);
    json_decref(winner);
    if (status == KW_OK)
        print_sweep(*result);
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
