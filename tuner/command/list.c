/* autotune list */
#include "generator/embedded.h"
#include "tuner/command/commands.h"

static void append_list(kw_text *text, const json_t *values)
{
    const json_t *value;
    size_t i;

    json_array_foreach (values, i, value) {
        kw_text_printf(text, "%s", i ? ", " : "");
        kw_json_append_plain(text, value);
    }
}

static void append_expr(kw_text *text, const json_t *expr)
{
    const char *name = json_string_value(json_array_get(expr, 0));
    bool is_function = name && *name >= 'a';

    if (!name) {
        kw_json_append_plain(text, expr);
        return;
    }
    kw_text_printf(text, "%s(", is_function ? name : "");
    append_expr(text, json_array_get(expr, 1));
    kw_text_printf(text, is_function ? ", " : " %s ", name);
    append_expr(text, json_array_get(expr, 2));
    kw_text_printf(text, ")");
}

/* Takes over the text. */
static void add_text(json_t *row, kw_text *text)
{
    kw_columns_add(row, "%s", kw_text_string(text));
    kw_text_free(text);
}

static void print_dimensions(const json_t *dimensions)
{
    json_t *table = json_pack("[[ssss]]", "dimension", "kind", "default", "values"), *dim;
    size_t i;

    json_array_foreach (dimensions, i, dim) {
        const json_t *choices = json_object_get(dim, "values");
        json_t *row = kw_columns_add_row(table);
        kw_text values = {0};
        kw_columns_add_value(row, json_object_get(dim, "name"));
        kw_columns_add_value(row, json_object_get(dim, "kind"));
        kw_columns_add_value(row, choices ? json_array_get(choices, 0) : json_object_get(dim, "default"));
        if (choices)
            append_list(&values, choices);
        else
            kw_text_printf(&values, "%lld to %lld", kw_json_integer(dim, "min"), kw_json_integer(dim, "max"));
        add_text(row, &values);
    }
    kw_console_print_table(table);
}

static void print_arguments(const json_t *arguments)
{
    json_t *table = json_pack("[[sssss]]", "argument", "role", "type", "shape", "notes"), *arg, *extent;
    size_t i, axis;

    json_array_foreach (arguments, i, arg) {
        size_t strided = json_array_size(json_object_get(arg, "strides"));
        json_t *row = kw_columns_add_row(table);
        kw_text shape = {0}, notes = {0};
        kw_columns_add_value(row, json_object_get(arg, "name"));
        kw_columns_add_value(row, json_object_get(arg, "role"));
        kw_columns_add_value(row, json_object_get(arg, "type"));
        json_array_foreach (json_object_get(arg, "shape"), axis, extent) {
            kw_text_printf(&shape, "%s", axis ? " x " : "");
            append_expr(&shape, extent);
        }
        add_text(row, &shape);
        if (kw_json_flag(arg, "optional"))
            kw_text_printf(&notes, "optional ");
        if (strided > 0)
            kw_text_printf(&notes, "%zu strided ax%s ", strided, strided > 1 ? "es" : "is");
        if (json_object_get(arg, "default"))
            kw_text_printf(&notes, "default %g", kw_json_number(arg, "default"));
        add_text(row, &notes);
    }
    kw_console_print_table(table);
}

static void print_parameters(const json_t *space)
{
    json_t *table = json_pack("[[ss]]", "parameter", "values"), *parameter;
    size_t i;

    json_array_foreach (space, i, parameter) {
        const json_t *range = json_object_get(parameter, "range"), *only = json_object_get(parameter, "only");
        json_t *row = kw_columns_add_row(table);
        kw_text values = {0};
        kw_columns_add_value(row, json_object_get(parameter, "name"));
        append_list(&values, json_object_get(parameter, "values"));
        if (range)
            kw_text_printf(&values, " (--set takes %lld to %lld)", json_integer_value(json_array_get(range, 0)),
                           json_integer_value(json_array_get(range, 1)));
        if (only) {
            kw_text_printf(&values, " (only with %s=", kw_json_string(only, "name"));
            kw_json_append_plain(&values, json_object_get(only, "value"));
            kw_text_printf(&values, ")");
        }
        add_text(row, &values);
    }
    kw_console_print_table(table);
}

static void print_kernel(const json_t *kernel)
{
    kw_text profiles = {0};

    kw_console_print("%s, revision %.8s\n\n", kw_json_string(kernel, "name"), kw_json_string(kernel, "revision"));
    print_dimensions(json_object_get(kernel, "dimensions"));
    kw_console_print("\n");
    print_arguments(json_object_get(kernel, "arguments"));
    kw_console_print("\n");
    print_parameters(json_object_get(kernel, "parameters"));
    append_list(&profiles, json_object_get(kernel, "profiles"));
    if (profiles.size > 0)
        kw_console_print("\ngenerated profiles, the default first: %s\n", profiles.data);
    kw_text_free(&profiles);
}

static kw_status describe(const char *kernel, json_t **out, kw_error *err)
{
    kw_script *script;

    KW_TRY(kw_script_open(kernel, &script, err));
    *out = kw_script_describe(script);
    kw_script_close(script);
    return *out ? KW_OK : kw_fail_memory(err);
}

kw_status kw_command_list(const kw_request *request, json_t **result, kw_error *err)
{
    kw_built_in kernels;

    if (request->operand) {
        KW_TRY(describe(request->operand, result, err));
        print_kernel(*result);
        return KW_OK;
    }
    *result = json_array();
    kw_embedded_list("scripts/kernels/", &kernels);
    for (int i = 0; i < kernels.count; i++) {
        json_t *kernel;
        KW_TRY(describe(kernels.names[i], &kernel, err));
        json_array_append_new(*result, kernel);
        kw_console_print("%s\n", kernels.names[i]);
    }
    return KW_OK;
}
