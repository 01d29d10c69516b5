/* autotune emit, and autotune build */
#include "cache/refutations.h"
#include "core/machine_code.h"
#include "generator/nearest.h"
#include "runtime/jit/maker.h"
#include "tuner/command/commands.h"
#include "tuner/command/shipped.h"
#include "tuner/trials/hints.h"

/* The variant of one shape that is emitted or built. */
typedef struct selection {
    kw_problem problem;
    kw_choice choice;
} selection;

/* What an empty database would give the nth shape, unless that is refuted; or what --set asks for. Free `out` always.
 */
static kw_status select_nth(const kw_setup *setup, size_t nth, selection *out, kw_error *err)
{
    kw_problem *problem = &out->problem;
    json_t *settings;

    *out = (selection){.problem = {.script = setup->script, .target = setup->session.device.target}};
    KW_TRY(kw_shape_parse(setup->script->signature, json_string_value(json_array_get(setup->shapes, nth)), KW_NEED_KEY,
                          &problem->shape, err));
    if (!(setup->request->given & KW_OPT(SET)))
        return kw_hints_untuned(&setup->session, problem, KW_DEFAULT_PROFILE, &out->choice, err);
    kw_status status = kw_setup_settings(setup, &settings, err);
    if (status == KW_OK)
        status = kw_problem_nearest(problem, NULL, settings, &out->choice.variant, err);
    json_decref(settings);
    return status;
}

static json_t *describe(const kw_problem *problem, const kw_choice *choice)
{
    const kw_key key = kw_problem_key(problem);

    return json_pack("{s:s, s:o, s:s, s:O, s:o*}", "kernel", key.signature->name, "key", kw_key_text(&key, KW_FORM_KEY),
                     "arch", problem->target.arch, "variant", choice->variant, "shipped",
                     kw_shipped_describe(choice, key.revision));
}

static kw_status emit(kw_setup *setup, json_t **result, kw_error *err)
{
    selection selected;
    kw_unit unit = {0};

    kw_status status = select_nth(setup, 0, &selected, err);
    if (status == KW_OK)
        status = kw_problem_generate(&selected.problem, selected.choice.variant, &unit, err);
    if (status == KW_OK) {
        *result = describe(&selected.problem, &selected.choice);
        json_object_update_new(
            *result, json_pack("{s:O, s:o}", "plan", unit.plan, "source", kw_json_text(kw_text_string(&unit.source))));
        kw_console_print("// %s %s for %s\n", kw_json_string(*result, "kernel"), kw_json_string(*result, "key"),
                         unit.arch);
        kw_console_print_pairs("// ", selected.choice.variant);
        kw_console_print_text(&unit.source);
    }
    kw_unit_free(&unit);
    kw_choice_free(&selected.choice);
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

static void print_build(const json_t *build, const kw_choice *choice, const char *revision, const char *database)
{
    kw_text origin = {0};
    json_t *launch;
    size_t i;

    kw_console_print("%s %s built for %s, untimed\n", kw_json_string(build, "kernel"), kw_json_string(build, "key"),
                     kw_json_string(build, "arch"));
    kw_console_print_pairs("variant: ", choice->variant);
    if (choice->source.kind == KW_ENTRY_SHIPPED) {
        kw_shipped_append_origin(&origin, choice, revision);
        kw_console_print("  %s\n", kw_text_string(&origin));
        kw_text_free(&origin);
    }
    json_array_foreach (json_object_get(build, "launches"), i, launch)
        kw_console_print("  %s: %lld registers, %lld bytes of shared memory, %lld bytes spilled\n",
                         kw_json_string(launch, "function"), kw_json_integer(launch, "registers"),
                         kw_json_integer(launch, "smem_bytes"), kw_json_integer(launch, "spill_bytes"));
    kw_console_print("stored in %s\n", database);
}

/* Only --set can ask for one. */
static kw_status warn_if_refuted(const kw_session *session, const kw_key *key, const json_t *variant,
                                 const kw_cubin *cubin, kw_error *err)
{
    const kw_hash code = kw_cubin_code_hash(cubin);
    kw_outcome outcome;
    kw_text why = {0};

    kw_status status = kw_refutations_find(
        session->store,
        &(kw_suspect){.key = key, .device = &session->device, .variant = variant, .code_hash = code.hex}, &outcome,
        &why, err);
    if (outcome != KW_OUTCOME_OK)
        kw_session_tell(session, KW_NEWS_WARNING, "no library will load this build, since %s", kw_text_string(&why));
    kw_text_free(&why);
    return status;
}

kw_status kw_build_variant(kw_session *session, const kw_problem *problem, const kw_choice *choice, json_t *results,
                           kw_error *err)
{
    const kw_key key = kw_problem_key(problem);
    kw_cubin cubin;

    KW_TRY(kw_store_need_writable(session->store, err));
    if (choice->passed_over.size > 0)
        kw_session_tell(session, KW_NEWS_WARNING, "passed over %s", choice->passed_over.data);
    KW_TRY(kw_compile_variant(session->store, problem, choice->variant, &cubin, err));
    kw_status status = kw_entries_write_build(session->store, &key, choice->variant, &cubin, err);
    if (status == KW_OK)
        status = warn_if_refuted(session, &key, choice->variant, &cubin, err);
    if (status == KW_OK) {
        json_t *build = describe(problem, choice);
        json_object_update_new(build, json_pack("{s:b, s:o}", "timed", false, "launches", describe_launches(&cubin)));
        print_build(build, choice, key.revision, session->store->path);
        json_array_append_new(results, build);
    }
    kw_cubin_free(&cubin);
    return status;
}

static kw_status build_all(kw_setup *setup, json_t **results, kw_error *err)
{
    kw_status status = KW_OK;
    selection selected;

    for (size_t i = 0; status == KW_OK && i < json_array_size(setup->shapes);
         i++) { /* a refusal comes before any work */
        status = select_nth(setup, i, &selected, err);
        kw_choice_free(&selected.choice);
    }
    KW_TRY(status);
    *results = json_array();
    for (size_t i = 0; status == KW_OK && i < json_array_size(setup->shapes); i++) {
        if ((status = select_nth(setup, i, &selected, err)) == KW_OK)
            status = kw_build_variant(&setup->session, &selected.problem, &selected.choice, *results, err);
        kw_choice_free(&selected.choice);
    }
    return status;
}

kw_status kw_command_build(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, build_all, result, err);
}
