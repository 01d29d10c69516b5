/* autotune emit */
#include "generator/compile.h"
#include "tuner/command/selection.h"
#include "tuner/disassembler.h"
#include "tuner/trials/warnings.h"

/* Fills `code` with the unit's PTX or SASS. */
static kw_status compile(kw_setup *setup, const kw_unit *unit, kw_text *code, kw_error *err)
{
    kw_cubin cubin;

    KW_TRY(kw_unit_compile_with_ptx(unit, &cubin, code, err));
    kw_warnings_tell(&setup->session, &cubin);
    kw_status status = KW_OK;
    if (setup->request->given & KW_OPT(SASS)) {
        kw_text_free(code);
        status = kw_disassemble(&cubin, code, err);
    }
    kw_cubin_free(&cubin);
    return status;
}

/* What the source needs beside itself. */
static json_t *describe_options(const kw_unit *unit)
{
    json_t *options = json_array();

    for (int i = 0; unit->headers && i < unit->headers->folder_count; i++) {
        kw_text option = {0};
        kw_text_printf(&option, "-I%s", unit->headers->folders[i]);
        json_array_append_new(options, kw_json_text(kw_text_string(&option)));
        kw_text_free(&option);
    }
    json_array_extend(options, unit->options);
    return options;
}

static void print_heading(const json_t *result)
{
    const json_t *options = json_object_get(result, "options"), *option;
    size_t i;

    kw_console_print("// %s %s for %s\n", kw_json_string(result, "kernel"), kw_json_string(result, "key"),
                     kw_json_string(result, "arch"));
    kw_console_print_pairs("// ", json_object_get(result, "variant"));
    json_array_foreach (options, i, option)
        kw_console_print("%s %s%s", i ? "" : "// options:", json_string_value(option),
                         i + 1 == json_array_size(options) ? "\n" : "");
}

static kw_status emit(kw_setup *setup, json_t **result, kw_error *err)
{
    const kw_request *request = setup->request;
    const char *form = request->given & KW_OPT(SASS) ? "sass" : request->given & KW_OPT(PTX) ? "ptx" : NULL;
    kw_selection selected;
    kw_unit unit = {0};
    kw_text code = {0};

    setup->script->wants_lines = request->given & KW_OPT(SASS);
    kw_status status = kw_select_nth(setup, 0, &selected, err);
    if (status == KW_OK)
        status = kw_problem_generate(&selected.problem, selected.choice.variant, &unit, err);
    if (status == KW_OK && form)
        status = compile(setup, &unit, &code, err);
    if (status == KW_OK) {
        const char *text = kw_text_string(form ? &code : &unit.source);
        *result = kw_selection_describe(&selected.problem, &selected.choice);
        json_object_update_new(*result, json_pack("{s:O, s:o, s:o}", "plan", unit.plan, "options",
                                                  describe_options(&unit), form ? form : "source", kw_json_text(text)));
        print_heading(*result);
        kw_console_print("%s", text);
    }
    kw_text_free(&code);
    kw_unit_free(&unit);
    kw_choice_free(&selected.choice);
    return status;
}

kw_status kw_command_emit(const kw_request *request, json_t **result, kw_error *err)
{
    if (request->given & KW_OPT(PTX) && request->given & KW_OPT(SASS))
        return kw_fail(err, KW_ERROR_INPUT, "give --ptx or --sass, not both");
    return kw_setup_run(request, KW_ACCESS_NONE, emit, result, err);
}
