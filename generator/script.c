#include "generator/script.h"

#include "generator/script_target.h"

#include <stdlib.h>
#include <string.h>

static kw_generators parse_generators(const json_t *names)
{
    kw_generators list = {0};

    for (; list.count < (int)json_array_size(names) && list.count < KW_MAX_GENERATORS; list.count++)
        list.names[list.count] = json_string_value(json_array_get(names, (size_t)list.count));
    return list;
}

/* Takes over `json`. */
static kw_description parse_description(json_t *json)
{
    return (kw_description){
        .place = kw_json_string(json, "place"),
        .template = kw_json_string(json, "template"),
        .support = kw_json_string(json, "support"),
        .profiles = parse_generators(json_object_get(json, "profiles")),
        .hostile = parse_generators(json_object_get(json, "hostile")),
        .repeatable = kw_json_flag(json, "repeatable"),
        .has_probe = kw_json_flag(json, "has_probe"),
        .has_reference = kw_json_flag(json, "has_reference"),
        .has_options = kw_json_flag(json, "has_options"),
        .json = json,
    };
}

static kw_status add_include_folders(kw_sources *sources, const json_t *folders, kw_error *err)
{
    const json_t *folder;
    size_t i;

    if (json_array_size(folders) > 0 && !(sources->headers = kw_headers_create()))
        return kw_fail_memory(err);
    json_array_foreach (folders, i, folder)
        KW_TRY(kw_headers_add_folder(sources->headers, sources->folder, json_string_value(folder), err));
    return KW_OK;
}

static kw_status read_templates(kw_script *script, kw_error *err)
{
    const kw_description *declared = &script->description;
    const char *include_place = kw_json_string(declared->json, "include_place");
    kw_sources *sources = &script->sources;
    kw_error why;

    if (add_include_folders(sources, json_object_get(declared->json, "include"), &why) != KW_OK)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s: %s", include_place, why.message);
    KW_TRY(kw_sources_add_template(sources, declared->template, declared->place, &script->template, err));
    script->support = script->template;
    if (*declared->support)
        KW_TRY(kw_sources_add_template(sources, declared->support, declared->place, &script->support, err));
    if (kw_sources_follow_headers(sources, &why) != KW_OK)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s: %s", include_place, why.message);
    if (sources->folder)
        script->real_folder = realpath(*sources->folder ? sources->folder : ".", NULL);
    return KW_OK;
}

static kw_status load(const char *kernel, kw_script *script, kw_error *err)
{
    json_t *json;

    KW_TRY(kw_sources_open(kernel, &script->sources, err));
    KW_TRY(kw_sandbox_open(&script->sources, &script->sandbox, err));
    KW_TRY(kw_sandbox_call(script->sandbox, "load", json_pack("[o]", kw_json_text(script->sources.files[0].name)),
                           &json, err));
    script->description = parse_description(json);
    KW_TRY(kw_signature_parse(json_object_get(json, "signature"), &script->signature, err));
    script->space = &script->signature->space;

    KW_TRY(read_templates(script, err));
    script->revision = kw_sources_hash(&script->sources);
    return KW_OK;
}

kw_status kw_script_open(const char *kernel, kw_script **out, kw_error *err)
{
    kw_script *script = calloc(1, sizeof *script);

    *out = NULL;
    if (!script)
        return kw_fail_memory(err);
    kw_status status = load(kernel, script, err);
    if (status == KW_OK)
        *out = script;
    else
        kw_script_close(script);
    return status;
}

void kw_script_close(kw_script *script)
{
    if (!script)
        return;
    kw_sandbox_close(script->sandbox);
    kw_sources_free(&script->sources);
    kw_signature_free(script->signature);
    json_decref(script->description.json);
    free(script->real_folder);
    free(script);
}

json_t *kw_script_describe(const kw_script *script)
{
    json_t *json = json_copy(script->signature->json);

    json_object_update_new(json, json_pack("{s:s, s:O}", "revision", script->revision.hex, "profiles",
                                           json_object_get(script->description.json, "profiles")));
    return json;
}

kw_status kw_script_advise(kw_script *script, json_t *pattern, kw_error *err)
{
    json_t *profile;

    KW_TRY(kw_sandbox_call(script->sandbox, "advise", json_pack("[O]", pattern), &profile, err));
    return json_object_set_new(pattern, "profile", profile ? profile : json_null()) == 0 ? KW_OK : kw_fail_memory(err);
}

static json_t *bounds_to_json(const kw_signature *signature, const kw_shape *shape)
{
    json_t *all = json_object();

    for (int i = 0; i < signature->dim_count; i++) {
        const kw_dim *dim = &signature->dims[i];
        kw_bounds bounds = {dim->min, dim->max};
        if (dim->kind == KW_DIM_BUCKET)
            bounds = kw_dim_bucket(dim, shape->values[i]);
        if (kw_dim_is_run_time(dim))
            json_object_set_new(all, dim->name,
                                json_pack("{s:I, s:I}", "min", (json_int_t)bounds.min, "max", (json_int_t)bounds.max));
    }
    return all;
}

static kw_status select_problem(const kw_problem *problem, kw_error *err)
{
    kw_script *script = problem->script;
    const kw_target *target = &problem->target;

    if (script->has_selection && memcmp(&script->selected_shape, &problem->shape, sizeof problem->shape) == 0 &&
        memcmp(&script->selected_target, target, sizeof *target) == 0)
        return KW_OK;
    script->has_selection = false;
    json_t *args = json_pack("[ooo]", kw_shape_to_json(script->signature, &problem->shape),
                             bounds_to_json(script->signature, &problem->shape),
                             kw_script_target_to_json(&script->sources, target));
    KW_TRY(kw_sandbox_call(script->sandbox, "select", args, NULL, err));
    script->has_selection = true;
    script->selected_shape = problem->shape;
    script->selected_target = *target;
    return KW_OK;
}

/* Takes over `args`. */
static kw_status ask(const kw_problem *problem, const char *question, json_t *args, json_t **answer, kw_error *err)
{
    kw_status status = select_problem(problem, err);

    *answer = NULL;
    if (status == KW_OK)
        return kw_sandbox_call(problem->script->sandbox, question, args, answer, err);
    json_decref(args);
    return status;
}

kw_status kw_problem_decline(const kw_problem *problem, const json_t *variant, bool searching, kw_text *reason,
                             kw_error *err)
{
    json_t *answer;

    kw_text_free(reason);
    KW_TRY(ask(problem, "decline", json_pack("[Ob]", variant, searching), &answer, err));
    if (json_is_string(answer))
        kw_text_printf(reason, "%s", json_string_length(answer) ? json_string_value(answer) : "no reason given");
    json_decref(answer);
    return kw_text_status(reason, err);
}

kw_status kw_problem_preferred(const kw_problem *problem, const json_t *given, json_t **out, kw_error *err)
{
    const kw_script *script = problem->script;
    json_t *answer, *settings = json_object();
    kw_error why;

    *out = NULL;
    kw_status status = ask(problem, "default", json_pack("[O*]", given), &answer, err);
    if (status == KW_OK && kw_space_read_settings(script->space, answer, settings, &why) != KW_OK)
        status = kw_fail(err, KW_ERROR_SCRIPT, "%s: in default(): %s", script->description.place, why.message);
    if (status == KW_OK && !(*out = kw_space_complete(script->space, given, settings)))
        status = kw_fail_memory(err);
    json_decref(answer);
    json_decref(settings);
    return status;
}

/* The macros that the options name open the source, where they cannot disturb NVRTC's own declarations. */
static kw_status add_options(const kw_problem *problem, const json_t *variant, kw_unit *unit, kw_error *err)
{
    json_t *answer, *macro;
    size_t i;

    KW_TRY(ask(problem, "options", json_pack("[O]", variant), &answer, err));
    unit->options = json_incref(json_object_get(answer, "words"));
    unit->macros = json_incref(json_object_get(answer, "set"));
    unit->options_place = json_incref(json_object_get(answer, "place"));
    unit->option_places = json_incref(json_object_get(answer, "places"));
    json_array_foreach (json_object_get(answer, "macros"), i, macro)
        kw_text_printf(&unit->source, "#define %s\n", json_string_value(macro));
    json_decref(answer);
    return KW_OK;
}

static bool has_lines(const kw_unit *unit)
{
    static const char *const spellings[] = {"--generate-line-info", "-lineinfo", "--device-debug", "-G"};
    const json_t *word;
    size_t i;

    json_array_foreach (unit->options, i, word)
        for (size_t j = 0; j < KW_COUNT(spellings); j++)
            if (strcmp(json_string_value(word), spellings[j]) == 0)
                return true;
    return false;
}

static kw_status write_source(const kw_problem *problem, const kw_source *file, const json_t *variant, kw_unit *unit,
                              kw_error *err)
{
    kw_script *script = problem->script;

    if (script->description.has_options)
        KW_TRY(add_options(problem, variant, unit, err));
    if (script->wants_lines && !has_lines(unit)) {
        unit->options = unit->options ? unit->options : json_array();
        json_array_insert_new(unit->options, 0, json_string("-lineinfo"));
    }
    unit->headers = kw_headers_hold(script->sources.headers);
    const kw_emitter emitter = {
        .sources = &script->sources,
        .out = &unit->source,
        .macros.definitions = unit->macros,
        .folder = has_lines(unit) ? script->real_folder : NULL,
    };
    return kw_sandbox_expand(script->sandbox, file, variant, &emitter, err);
}

static kw_status generate(const kw_problem *problem, const char *question, json_t *args, const kw_source *file,
                          const json_t *variant, kw_unit *out, kw_error *err)
{
    json_t *answer;

    *out = (kw_unit){0};
    memcpy(out->arch, problem->target.arch, sizeof out->arch);
    KW_TRY(ask(problem, question, args, &answer, err));
    out->plan = json_incref(json_object_get(answer, "plan"));
    out->uses = json_incref(json_object_get(answer, "uses"));
    out->places = json_incref(json_object_get(answer, "places"));
    json_decref(answer);
    return write_source(problem, file, variant, out, err);
}

kw_status kw_problem_generate(const kw_problem *problem, const json_t *variant, kw_unit *out, kw_error *err)
{
    return generate(problem, "plan", json_pack("[O]", variant), problem->script->template, variant, out, err);
}

void kw_problem_blame(const kw_problem *problem, const json_t *variant, const char *message, kw_text *out)
{
    json_t *place;

    ask(problem, "blame", json_pack("[Oo]", variant, kw_json_text(message)), &place, NULL);
    if (json_is_string(place))
        kw_text_printf(out, "%s: ", json_string_value(place));
    kw_text_printf(out, "%s", message);
    json_decref(place);
}

kw_status kw_problem_generate_support(const kw_problem *problem, const json_t *variant, kw_unit *out, kw_error *err)
{
    return generate(problem, "support", json_array(), problem->script->support, variant, out, err);
}

kw_status kw_problem_support_plan(const kw_problem *problem, const char *name, json_t **out, kw_error *err)
{
    json_t *answer;

    *out = NULL;
    KW_TRY(ask(problem, "support_plan", json_pack("[s]", name), &answer, err));
    *out = json_incref(json_object_get(answer, "plan"));
    json_decref(answer);
    return KW_OK;
}

kw_status kw_problem_comparisons(const kw_problem *problem, json_t **out, kw_error *err)
{
    return ask(problem, "comparisons", json_array(), out, err);
}

/* Every tensor moved once; one that is updated in place, twice. */
static kw_status count_tensor_bytes(const kw_problem *problem, double *bytes, kw_error *err)
{
    const kw_signature *signature = problem->script->signature;
    int64_t extents[KW_MAX_RANK], elements;

    for (const kw_argument *arg = signature->args; arg < signature->args + signature->arg_count; arg++) {
        if (arg->role == KW_ROLE_SCALAR || !kw_argument_is_present(arg, problem->shape.values))
            continue;
        KW_TRY(kw_argument_extents(arg, problem->shape.values, extents, &elements, err));
        *bytes += (double)elements * kw_argument_type(signature, arg, problem->shape.values)->bytes *
                  (arg->role == KW_ROLE_INOUT ? 2 : 1);
    }
    return KW_OK;
}

static json_t *valid_to_json(const kw_problem *problem, const int64_t *valid)
{
    const kw_signature *signature = problem->script->signature;
    json_t *counts = json_object();

    for (int i = 0; i < signature->arg_count; i++)
        if (signature->args[i].hints.steers && kw_argument_is_present(&signature->args[i], problem->shape.values))
            json_object_set_new(counts, signature->args[i].name, json_integer(valid[i]));
    return counts;
}

kw_status kw_problem_cost(const kw_problem *problem, const int64_t *valid, kw_cost *out, kw_error *err)
{
    json_t *answer;

    KW_TRY(ask(problem, "cost", json_pack("[o]", valid_to_json(problem, valid)), &answer, err));
    *out = (kw_cost){kw_json_number(answer, "bytes"), kw_json_number(answer, "flops")};
    json_decref(answer);
    if (out->bytes > 0)
        return KW_OK;
    out->bytes = 0;
    return count_tensor_bytes(problem, &out->bytes, err);
}
