/* The least kernel script, around a template and more fields of the test's own. */
#ifndef KW_TESTS_SMALL_SCRIPT_H
#define KW_TESTS_SMALL_SCRIPT_H

#include "generator/script.h"
#include "tests/support/expect.h"

/* `fields` lands on line 5 of small.lua. On success the problem is at n=8 on sm_90a. */
static inline kw_status open_small(const char *fields, const char *template, kw_problem *out, kw_error *err)
{
    kw_text text = {0};

    kw_text_printf(&text,
                   "local n = dim.bucket('n')\n"
                   "local function plan(s) return { launch('f', { grid = s.n, block = 32 }) } end\n"
                   "return kernel({ name = 'small', template = 'small.cu', shape = { n },\n"
                   "  args = { output('y', f32, { n }) }, plan = plan, reference = plan,\n"
                   "  %s })\n",
                   fields);
    scratch_write("small.cu", template);
    const char *path = scratch_write("small.lua", kw_text_string(&text));
    kw_text_free(&text);
    *out = (kw_problem){.shape = {{8}}};
    KW_TRY(kw_target_parse("sm_90a", &out->target, err));
    return kw_script_open(path, &out->script, err);
}

#endif
