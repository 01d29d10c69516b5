/* autotune explain */
#include "tuner/explain.h"
#include "generator/directive.h"
#include "generator/nearest.h"
#include "tuner/command/commands.h"

#include <inttypes.h>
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

/* ncu knows "ns::f<128>" as "f". */
static void append_bare_name(kw_text *line, const char *separator, const char *function)
{
    const char *colon = memrchr(function, ':', strcspn(function, "<")), *name = colon ? colon + 1 : function;

    kw_text_printf(line, "%s%.*s", separator, (int)kw_identifier_length(name), name);
}

/* This same command under ncu, which profiles the variant's first launches in the worker and then ends it. */
static json_t *ncu_line(const kw_setup *setup, const kw_explanation *explanation)
{
    static const kw_option kept[] = {KW_OPT_SHAPE, KW_OPT_SET,    KW_OPT_PROFILE,
                                     KW_OPT_INPUT, KW_OPT_TIMING, KW_OPT_DEVICE};
    const kw_request *request = setup->request;
    kw_text line = {0};
    const char *value;

    kw_text_printf(&line, "ncu --set full --clock-control none --target-processes all --kernel-name 'regex:^(");
    for (int i = 0; i < explanation->launch_count; i++)
        append_bare_name(&line, i ? "|" : "", explanation->launches[i].function);
    kw_text_printf(&line, ")$' --launch-count %d --kill yes", explanation->launch_count);
    append_word(&line, request->program);
    kw_text_printf(&line, " explain --timeout 10m --db");
    append_word(&line, setup->session.store->path);
    for (size_t i = 0; i < KW_COUNT(kept); i++) {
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

static json_t *add_time(json_t *table, const char *what, double ns)
{
    json_t *row = kw_columns_add_row(table);

    kw_columns_add(row, "%s", what);
    kw_columns_add(row, "%.2f", ns / 1e3);
    return row;
}

static void print_times(const kw_explanation *explanation, bool has_probe)
{
    json_t *table = json_pack("[[ssss]]", "", "time (us)", "GB/s", "TFLOP/s");
    double ns = explanation->trial.median_ns;

    add_time(table, "empty launch", explanation->empty_ns);
    json_t *row =
        add_time(table, has_probe ? "reading the same addresses" : "reading as many bytes", explanation->probe_ns);
    kw_columns_add(row, "%.0f", kw_gb_per_s(explanation->bytes, explanation->probe_ns));
    if (explanation->ceiling_ns > 0) {
        row = add_time(table, "only multiplying", explanation->ceiling_ns);
        kw_columns_add(row, "%s", "");
        kw_columns_add(row, "%.1f", explanation->flops / explanation->ceiling_ns / 1e3);
    }
    row = add_time(table, "the variant", ns);
    kw_columns_add(row, "%.0f", kw_gb_per_s(explanation->bytes, ns));
    if (explanation->flops > 0)
        kw_columns_add(row, "%.1f", explanation->flops / ns / 1e3);
    kw_console_print_table(table);
}

static void print_launches(const kw_explanation *explanation)
{
    json_t *table = json_pack("[[sssssssss]]", "function", "blocks", "threads", "registers", "spills", "shared",
                              "fit on an SM", "occupancy", "time (us)");

    for (int i = 0; i < explanation->launch_count; i++) {
        const kw_launch_facts *launch = &explanation->launches[i];
        const int64_t counts[] = {launch->blocks,      launch->threads,    launch->registers,
                                  launch->spill_bytes, launch->smem_bytes, launch->blocks_per_sm};
        json_t *row = kw_columns_add_row(table);
        kw_columns_add(row, "%s", launch->function);
        for (size_t column = 0; column < KW_COUNT(counts); column++)
            kw_columns_add(row, "%" PRId64, counts[column]);
        kw_columns_add(row, "%.0f%%", 100 * launch->occupancy);
        if (kw_explanation_times_launches(explanation))
            kw_columns_add(row, "%.2f", launch->ns / 1e3);
    }
    kw_console_print_table(table);
}

static void print_explanation(const kw_setup *setup, const kw_job *job, const kw_explanation *explanation,
                              const char *ncu)
{
    kw_setup_print_job(setup, job);
    kw_console_print(" (profile %s)\n", job->profile);
    kw_console_print_pairs("variant: ", explanation->trial.variant);
    kw_console_print("\n");
    print_times(explanation, setup->script->description.has_probe);
    kw_console_print("\n");
    print_launches(explanation);
    kw_console_print("\n%s\n\nTo profile it:\n  %s\n", kw_text_string(&explanation->verdict), ncu);
}

static kw_status explain_variant(kw_setup *setup, const kw_job *job, json_t *variant, json_t **result, kw_error *err)
{
    kw_explanation explanation;

    kw_status status = kw_explain(&setup->session, job, variant, &explanation, err);
    if (status == KW_OK) {
        json_t *ncu = ncu_line(setup, &explanation);
        print_explanation(setup, job, &explanation, ncu ? json_string_value(ncu) : "");
        *result = kw_explanation_to_json(&setup->session, job, &explanation);
        json_object_set_new(*result, "ncu", ncu);
    }
    kw_explanation_free(&explanation);
    return status;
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
    if (status == KW_OK)
        status = explain_variant(setup, &job, variant, result, err);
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
