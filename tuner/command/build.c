/* autotune build */
#include "cache/cubins.h"
#include "cache/refutations.h"
#include "core/machine_code.h"
#include "generator/nearest.h"
#include "runtime/jit/maker.h"
#include "tuner/command/selection.h"
#include "tuner/command/shipped.h"
#include "tuner/trials/warnings.h"

static json_t *describe_launches(const kw_cubin *cubin)
{
    json_t *launches = json_array(), *step;
    size_t i;

    json_array_foreach (json_object_get(cubin->plan, "launches"), i, step) {
        const char *function = kw_json_string(step, "function");
        const json_t *resources = json_object_get(cubin->resources, function);
        json_array_append_new(
            launches, json_pack("{s:s, s:I, s:I, s:I, s:O*}", "function", function, "registers",
                                kw_json_integer(resources, "registers"), "smem_bytes",
                                kw_json_integer(step, "smem_bytes") + kw_json_integer(resources, "static_smem_bytes"),
                                "spill_bytes", kw_json_integer(resources, "spill_bytes"), "warnings",
                                json_object_get(resources, "warnings")));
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

/* So that its mistakes show before a GPU is booked. Tuning would compile the same, and finds it stored. */
static kw_status build_support(kw_session *session, const kw_problem *problem, kw_error *err)
{
    kw_cubin support = {0};
    kw_unit unit = {0};
    json_t *variant;

    if (problem->script->support == problem->script->template || problem->script->sources.files[0].built_in)
        return KW_OK;
    KW_TRY(kw_problem_nearest(problem, NULL, NULL, &variant, err));
    kw_status status = kw_problem_generate_support(problem, variant, &unit, err);
    if (status == KW_OK && kw_compile_cache_find_stored(session->store, &unit, &support, NULL) != KW_OK &&
        (status = kw_unit_compile(&unit, &support, err)) == KW_OK)
        status = kw_cubins_write(session->store, &support, err);
    kw_warnings_tell(session, &support);
    kw_cubin_free(&support);
    kw_unit_free(&unit);
    json_decref(variant);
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
    kw_warnings_tell(session, &cubin);
    kw_status status = build_support(session, problem, err);
    if (status == KW_OK)
        status = kw_entries_write_build(session->store, &key, choice->variant, &cubin, err);
    if (status == KW_OK)
        status = warn_if_refuted(session, &key, choice->variant, &cubin, err);
    if (status == KW_OK) {
        json_t *build = kw_selection_describe(problem, choice);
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
    kw_selection selected;

    for (size_t i = 0; status == KW_OK && i < json_array_size(setup->shapes);
         i++) { /* a refusal comes before any work */
        status = kw_select_nth(setup, i, &selected, err);
        kw_choice_free(&selected.choice);
    }
    KW_TRY(status);
    *results = json_array();
    for (size_t i = 0; status == KW_OK && i < json_array_size(setup->shapes); i++) {
        if ((status = kw_select_nth(setup, i, &selected, err)) == KW_OK)
            status = kw_build_variant(&setup->session, &selected.problem, &selected.choice, *results, err);
        kw_choice_free(&selected.choice);
    }
    return status;
}

kw_status kw_command_build(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_setup_run(request, KW_ACCESS_WRITE, build_all, result, err);
}
