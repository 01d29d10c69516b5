/* autotune explain */
#include "tuner/explain.h"
#include "generator/nearest.h"
#include "tuner/command/commands.h"

#include <string.h>

/* One word of a shell line, whatever it holds. */
static void append_word(kw_text *line, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,./:";
    bool needs_quotes = !*word || word[strspn(word, plain)];

    kw_text_printf(line, " %s", needs_quotes ? "'" : "");
    for (; *word; word++)
        kw_text_printf(line, *word == '\'' ? "%c\\''" : "%c", *word);
    kw_text_printf(line, "%s", needs_quotes ? "'" : "");
}

/* This same command under ncu, which profiles the variant's first launches in the worker and then ends it. */
static json_t *ncu_line(const kw_setup *setup, const json_t *launches)
{
    static const kw_option kept[] = {KW_OPT_SHAPE, KW_OPT_SET,    KW_OPT_PROFILE,
                                     KW_OPT_INPUT, KW_OPT_TIMING, KW_OPT_DEVICE};
    const kw_request *request = setup->request;
    kw_text line = {0};
    const json_t *launch;
    const char *value;
    size_t i;

    kw_text_printf(&line, "ncu --set full --clock-control none --target-processes all --kernel-name 'regex:^(");
    json_array_foreach (launches, i, launch)
        kw_text_printf(&line, "%s%s", i ? "|" : "", kw_json_string(launch, "function"));
    kw_text_printf(&line, ")$' --launch-count %zu --kill yes", json_array_size(launches));
    append_word(&line, request->program);
    kw_text_printf(&line, " explain --timeout 10m --db");
    append_word(&line, setup->session.store->path);
    for (i = 0; i < KW_COUNT(kept); i++) {
        for (int nth = 0; (value = kw_request_value(request, kept[i], nth)); nth++) {
            append_word(&line, kw_option_name(kept[i]));
            append_word(&line, value);
        }
    }
    if (request->operand) {
        append_word(&line, "--");
        append_word(&line, request->operand);
    }
    json_t *text = kw_json_text(kw_text_string(&line));
    kw_text_free(&line);
    return text;
}

static void print_times(const json_t *result)
{
    json_t *table = json_pack("[[ssss]]", "", "time (us)", "GB/s", "TFLOP/s"), *row = kw_columns_add_row(table);

    kw_columns_add(row, "empty launch");
    kw_columns_add(row, "%.2f", kw_json_number(result, "launch_us"));
    row = kw_columns_add_row(table);
    kw_columns_add(row, "%s",
                   strcmp(kw_json_string(result, "probe"), "script") == 0 ? "reading the same addresses"
                                                                          : "reading as many bytes");
    kw_columns_add(row, "%.2f", kw_json_number(result, "probe_us"));
    kw_columns_add(row, "%.0f", kw_json_number(result, "probe_gb_per_s"));
    row = kw_columns_add_row(table);
    kw_columns_add(row, "the variant");
    kw_columns_add(row, "%.2f", kw_json_number(result, "median_us"));
    kw_columns_add(row, "%.0f", kw_json_number(result, "gb_per_s"));
    if (json_object_get(result, "tflop_per_s"))
        kw_columns_add(row, "%.1f", kw_json_number(result, "tflop_per_s"));
    kw_console_print_table(table);
}

static void print_launches(const json_t *launches)
{
    static const char *const fields[] = {"function",    "blocks",     "threads",      "registers",
                                         "spill_bytes", "smem_bytes", "blocks_per_sm"};
    json_t *table = json_pack("[[ssssssss]]", "function", "blocks", "threads", "registers", "spills", "shared",
                              "fit on an SM", "occupancy"),
           *launch;
    size_t i;

    json_array_foreach (launches, i, launch) {
        json_t *row = kw_columns_add_row(table);
        for (size_t field = 0; field < KW_COUNT(fields); field++)
            kw_columns_add_value(row, json_object_get(launch, fields[field]));
        kw_columns_add(row, "%.0f%%", 100 * kw_json_number(launch, "occupancy"));
    }
    kw_console_print_table(table);
}

static void print_explanation(const json_t *result)
{
    kw_console_print("%s %s on %s (profile %s)\n", kw_json_string(result, "kernel"), kw_json_string(result, "shape"),
                     kw_json_string(result, "device"), kw_json_string(result, "profile"));
    kw_console_print_pairs("variant: ", json_object_get(result, "variant"));
    kw_console_print("\n");
    print_times(result);
    kw_console_print("\n");
    print_launches(json_object_get(result, "launches"));
    kw_console_print("\n%s\n\nTo profile it:\n  %s\n", kw_json_string(result, "verdict"),
                     kw_json_string(result, "ncu"));
}

static kw_status explain(kw_setup *setup, json_t **result, kw_error *err)
{
    json_t *settings, *winner = NULL, *variant = NULL;
    kw_job job = {0};
    kw_effort effort;

    kw_status status = kw_setup_settings(setup, &settings, err);
    if (status == KW_OK && (status = kw_setup_effort(setup->request, &effort, err)) == KW_OK)
        status = kw_setup_job(setup, 0, &job, err);
    if (status == KW_OK)
        status = kw_tune_need_winner(&setup->session, &job, &effort, &winner, err);
    if (status == KW_OK)
        status = kw_problem_nearest(&job.problem, winner, settings, &variant, err);
    if (status == KW_OK && (status = kw_explain(&setup->session, &job, variant, result, err)) == KW_OK) {
        json_object_set_new(*result, "ncu", ncu_line(setup, json_object_get(*result, "launches")));
        print_explanation(*result);
    }
    json_decref(variant);
    json_decref(winner);
    json_decref(settings);
    kw_job_free(&job);
    return status;
}

kw_status kw_command_explain(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, explain, result, err);
}
