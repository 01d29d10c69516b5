/* autotune list */
#include "generator/embedded.h"
#include "tuner/command/commands.h"

#include <inttypes.h>

static void append_list(kw_text *text, const json_t *values)
{
    const json_t *value;
    size_t i;

    json_array_foreach (values, i, value) {
        kw_text_printf(text, "%s", i ? ", " : "");
        kw_json_append_plain(text, value);
    }
}

/* Takes over the text. */
static void add_text(json_t *row, kw_text *text)
{
    kw_columns_add(row, "%s", kw_text_string(text));
    kw_text_free(text);
}

static void add_dimension(json_t *row, const kw_dim *dim)
{
    kw_text values = {0};

    kw_columns_add(row, "%s", dim->name);
    kw_columns_add(row, "%s", kw_dim_kind_names[dim->kind]);
    if (dim->kind == KW_DIM_CHOICE) {
        kw_columns_add_value(row, json_array_get(dim->choices, 0));
        append_list(&values, dim->choices);
    } else {
        if (dim->has_default)
            kw_columns_add(row, "%" PRId64, dim->default_value);
        else
            kw_columns_add(row, "%s", "");
        kw_text_printf(&values, "%" PRId64 " to %" PRId64, dim->min, dim->max);
        if (dim->multiple_of > 1)
            kw_text_printf(&values, ", multiples of %" PRId64, dim->multiple_of);
    }
    add_text(row, &values);
}

static void add_argument(json_t *row, const kw_signature *signature, const kw_argument *arg)
{
    kw_text shape = {0}, notes = {0};

    kw_columns_add(row, "%s", arg->name);
    kw_columns_add(row, "%s", kw_role_names[arg->role]);
    kw_columns_add(row, "%s", arg->type ? arg->type->name : signature->dims[arg->type_dim].name);
    for (int axis = 0; axis < arg->rank; axis++) {
        kw_text_printf(&shape, "%s", axis ? " x " : "");
        kw_expr_append(&shape, &arg->extents[axis], &signature->symbols);
    }
    add_text(row, &shape);
    if (arg->present_dim >= 0)
        kw_text_printf(&notes, "optional ");
    if (arg->stride_count > 0)
        kw_text_printf(&notes, "%d strided ax%s ", arg->stride_count, arg->stride_count > 1 ? "es" : "is");
    if (arg->scalar.is_default)
        kw_text_printf(&notes, "default %g", arg->scalar.real);
    add_text(row, &notes);
}

static void add_parameter(json_t *row, const kw_parameter *parameter)
{
    kw_text values = {0};

    kw_columns_add(row, "%s", parameter->name);
    append_list(&values, parameter->values);
    if (parameter->has_range)
        kw_text_printf(&values, " (--set takes %" PRId64 " to %" PRId64 ")", parameter->min, parameter->max);
    if (parameter->gate) {
        kw_text_printf(&values, " (only with %s=", parameter->gate->name);
        kw_json_append_plain(&values, parameter->gate_value);
        kw_text_printf(&values, ")");
    }
    add_text(row, &values);
}

static void print_profiles(const kw_generators *profiles)
{
    if (profiles->count == 0)
        return;
    kw_console_print("\ngenerated profiles, the default first: ");
    for (int i = 0; i < profiles->count; i++)
        kw_console_print("%s%s", profiles->names[i], i + 1 < profiles->count ? ", " : "\n");
}

static void print_kernel(const kw_script *script)
{
    const kw_signature *signature = script->signature;
    json_t *dimensions = json_pack("[[ssss]]", "dimension", "kind", "default", "values");
    json_t *arguments = json_pack("[[sssss]]", "argument", "role", "type", "shape", "notes");
    json_t *parameters = json_pack("[[ss]]", "parameter", "values");

    for (int i = 0; i < signature->dim_count; i++)
        add_dimension(kw_columns_add_row(dimensions), &signature->dims[i]);
    for (int i = 0; i < signature->arg_count; i++)
        add_argument(kw_columns_add_row(arguments), signature, &signature->args[i]);
    KW_FOR_EACH_PARAMETER (parameter, script->space)
        add_parameter(kw_columns_add_row(parameters), parameter);

    kw_console_print("%s, revision %.8s\n\n", signature->name, script->revision.hex);
    kw_console_print_table(dimensions);
    kw_console_print("\n");
    kw_console_print_table(arguments);
    kw_console_print("\n");
    kw_console_print_table(parameters);
    print_profiles(&script->description.profiles);
}

static kw_status describe(const char *kernel, bool prints, json_t **out, kw_error *err)
{
    kw_script *script;

    KW_TRY(kw_script_open(kernel, &script, err));
    *out = kw_script_describe(script);
    if (prints)
        print_kernel(script);
    kw_script_close(script);
    return *out ? KW_OK : kw_fail_memory(err);
}

kw_status kw_command_list(const kw_request *request, json_t **result, kw_error *err)
{
    kw_built_in kernels;

    if (request->operand)
        return describe(request->operand, true, result, err);
    *result = json_array();
    kw_embedded_list("scripts/kernels/", &kernels);
    for (int i = 0; i < kernels.count; i++) {
        json_t *kernel;
        KW_TRY(describe(kernels.names[i], false, &kernel, err));
        json_array_append_new(*result, kernel);
        kw_console_print("%s\n", kernels.names[i]);
    }
    return KW_OK;
}
