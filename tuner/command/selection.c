#include "tuner/command/selection.h"

#include "generator/nearest.h"
#include "runtime/jit/maker.h"
#include "tuner/command/shipped.h"
#include "tuner/trials/hints.h"

kw_status kw_select_nth(const kw_setup *setup, size_t nth, kw_selection *out, kw_error *err)
{
    kw_problem *problem = &out->problem;
    json_t *settings;

    *out = (kw_selection){.problem = {.script = setup->script, .target = setup->session.device.target}};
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

json_t *kw_selection_describe(const kw_problem *problem, const kw_choice *choice)
{
    const kw_key key = kw_problem_key(problem);

    return json_pack("{s:s, s:o, s:s, s:O, s:o*}", "kernel", key.signature->name, "key", kw_key_text(&key, KW_FORM_KEY),
                     "arch", problem->target.arch, "variant", choice->variant, "shipped",
                     kw_shipped_describe(choice, key.revision));
}
