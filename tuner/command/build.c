/* autotune emit, and autotune build */
#include "runtime/jit/fallback.h"
#include "tuner/command/commands.h"

/* The problem of the nth shape, and {variant}: what --set asks for, or else the shipped or default one. */
static kw_status choose(const kw_setup *setup, size_t nth, kw_problem *problem, json_t **chosen, kw_error *err)
{
    json_t *settings, *variant;

    *problem = (kw_problem){.script = setup->script, .target = setup->session.device.target};
    *chosen = NULL;
    KW_TRY(kw_shape_parse(setup->script->signature, json_string_value(json_array_get(setup->shapes, nth)), KW_NEED_KEY,
                          &problem->shape, err));
    if (!(setup->request->given & KW_OPT(SET)))
        return kw_fallback_choose(NULL, problem, &setup->session.device, KW_DEFAULT_PROFILE, chosen, err);
    kw_status status = kw_setup_settings(setup, &settings, err);
    if (status == KW_OK && (status = kw_problem_nearest(problem, NULL, settings, &variant, err)) == KW_OK)
        *chosen = json_pack("{s:o}", "variant", variant);
    json_decref(settings);
    return status;
}

static json_t *describe(const kw_problem *problem, const json_t *chosen)
{
    const kw_key key = kw_problem_key(problem);
    return json_pack("{s:s, s:o, s:s, s:O, s:O*}", "kernel", key.signature->name, "key", kw_key_text(&key, KW_FORM_KEY),
                     "arch", problem->target.arch, "variant", json_object_get(chosen, "variant"), "shipped",
                     json_object_get(chosen, "shipped"));
}

void kw_build_append_shipped(kw_text *text, const json_t *shipped)
{
    kw_text_printf(text, "%s shipped winner for %s%s, not measured here",
                   kw_json_flag(shipped, "adapted") ? "the nearest that the script allows to the" : "the",
                   kw_json_string(shipped, "device"), kw_json_flag(shipped, "stale") ? " under an older revision" : "");
}

static kw_status emit(kw_setup *setup, json_t **result, kw_error *err)
{
    kw_problem problem;
    json_t *chosen;
    kw_unit unit;

    KW_TRY(choose(setup, 0, &problem, &chosen, err));
    const json_t *variant = json_object_get(chosen, "variant");
    kw_status status = kw_problem_generate(&problem, variant, &unit, err);
    if (status == KW_OK) {
        *result = describe(&problem, chosen);
        json_object_update_new(
            *result, json_pack("{s:O, s:o}", "plan", unit.plan, "source", kw_json_text(kw_text_string(&unit.source))));
        kw_console_print("// %s %s for %s\n", kw_json_string(*result, "kernel"), kw_json_string(*result, "key"),
                         unit.arch);
        kw_console_print_pairs("// ", variant);
        kw_console_print_text(&unit.source);
    }
    kw_unit_free(&unit);
    json_decref(chosen);
    return status;
}

kw_status kw_command_emit(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_NONE, emit, result, err);
}

static json_t *describe_launches(const kw_cubin *cubin)
{
    json_t *launches = json_array(), *step;
    size_t i;

    json_array_foreach (json_object_get(cubin->plan, "launches"), i, step) {
        const char *function = kw_json_string(step, "function");
        const json_t *resources = json_object_get(cubin->resources, function);
        json_array_append_new(
            launches, json_pack("{s:s, s:I, s:I, s:I}", "function", function, "registers",
                                kw_json_integer(resources, "registers"), "smem_bytes",
                                kw_json_integer(step, "smem_bytes") + kw_json_integer(resources, "static_smem_bytes"),
                                "spill_bytes", kw_json_integer(resources, "spill_bytes")));
    }
    return launches;
}

static void print_build(const json_t *build, const char *database)
{
    kw_text origin = {0};
    json_t *launch;
    size_t i;

    kw_console_print("%s %s built for %s, untimed\n", kw_json_string(build, "kernel"), kw_json_string(build, "key"),
                     kw_json_string(build, "arch"));
    kw_console_print_pairs("variant: ", json_object_get(build, "variant"));
    if (json_object_get(build, "shipped")) {
        kw_build_append_shipped(&origin, json_object_get(build, "shipped"));
        kw_console_print("  %s\n", kw_text_string(&origin));
        kw_text_free(&origin);
    }
    json_array_foreach (json_object_get(build, "launches"), i, launch)
        kw_console_print("  %s: %lld registers, %lld bytes of shared memory, %lld bytes spilled\n",
                         kw_json_string(launch, "function"), kw_json_integer(launch, "registers"),
                         kw_json_integer(launch, "smem_bytes"), kw_json_integer(launch, "spill_bytes"));
    kw_console_print("stored in %s\n", database);
}

kw_status kw_build_variant(kw_session *session, const kw_problem *problem, const json_t *chosen, json_t *results,
                           kw_error *err)
{
    const json_t *variant = json_object_get(chosen, "variant");
    const kw_key key = kw_problem_key(problem);
    kw_cubin cubin;

    KW_TRY(kw_session_need_writable(session, err));
    KW_TRY(kw_fallback_compile(session->store, problem, variant, &cubin, err));
    kw_status status = kw_entries_write_build(session->store, &key, variant, &cubin, err);
    if (status == KW_OK) {
        json_t *build = describe(problem, chosen);
        json_object_update_new(build, json_pack("{s:b, s:o}", "timed", false, "launches", describe_launches(&cubin)));
        print_build(build, session->store->path);
        json_array_append_new(results, build);
    }
    kw_cubin_free(&cubin);
    return status;
}

static kw_status build_all(kw_setup *setup, json_t **results, kw_error *err)
{
    kw_status status = KW_OK;
    kw_problem problem;
    json_t *chosen;

    for (size_t i = 0; i < json_array_size(setup->shapes); i++) { /* a later refusal comes before any work */
        KW_TRY(choose(setup, i, &problem, &chosen, err));
        json_decref(chosen);
    }
    *results = json_array();
    for (size_t i = 0; status == KW_OK && i < json_array_size(setup->shapes); i++) {
        KW_TRY(choose(setup, i, &problem, &chosen, err));
        status = kw_build_variant(&setup->session, &problem, chosen, *results, err);
        json_decref(chosen);
    }
    return status;
}

kw_status kw_command_build(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, build_all, result, err);
}
