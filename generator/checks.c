#include "generator/checks.h"

#include "core/machine_code.h"
#include "core/plan.h"

static kw_status add_generators(const kw_problem *problem, const kw_generators *generators, json_t *plans,
                                json_t *launches, kw_error *err)
{
    for (int i = 0; i < generators->count; i++) {
        json_t *plan;
        kw_error why;
        kw_status status = kw_problem_support_plan(problem, generators->names[i], &plan, &why);
        if (status == KW_ERROR_SCRIPT) /* a generator may refuse this shape, and says so to whoever asks for it */
            continue;
        if (status != KW_OK)
            return kw_fail(err, status, "%s", why.message);
        json_array_extend(launches, json_object_get(plan, "launches"));
        json_object_set_new(plans, generators->names[i], plan);
    }
    return KW_OK;
}

kw_status kw_problem_identify_checks(const kw_problem *problem, const kw_cubin *support, kw_hash *out, kw_error *err)
{
    const kw_description *description = &problem->script->description;
    const json_t *signature = problem->script->signature->json;
    json_t *comparisons, *comparison;
    const char *name;

    KW_TRY(kw_problem_comparisons(problem, &comparisons, err));
    json_t *launches = json_array(), *profiles = json_object(), *hostile = json_object();
    json_array_extend(launches, json_object_get(support->plan, "launches"));
    json_object_foreach (comparisons, name, comparison)
        json_array_extend(launches, json_object_get(json_object_get(comparison, "plan"), "launches"));
    kw_status status = add_generators(problem, &description->profiles, profiles, launches, err);
    if (status == KW_OK)
        status = add_generators(problem, &description->hostile, hostile, launches, err);

    /* It reads as one plan that launches them all. */
    json_t *all = json_pack("{s:o, s:o, s:o, s:o, s:O, s:O, s:O, s:b}", "launches", launches, "profiles", profiles,
                            "hostile", hostile, "comparisons", comparisons, "reference", support->plan, "dimensions",
                            json_object_get(signature, "dimensions"), "arguments",
                            json_object_get(signature, "arguments"), "repeatable", description->repeatable);
    kw_plan_adopt_linkage(all, support->plan);
    if (status == KW_OK && !all)
        status = kw_fail_memory(err);
    if (status == KW_OK)
        *out = kw_machine_code_hash(support->arch, all, support->code.data, support->code.size);
    json_decref(all);
    return status;
}
