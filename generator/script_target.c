#include "generator/script_target.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Whether the line of Lua has a comment that starts before `at`. */
static bool is_in_comment(const char *text, const char *at)
{
    for (; at > text && at[-1] != '\n'; at--)
        if (at[-1] == '-' && at[0] == '-')
            return true;
    return false;
}

static bool has_word(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if (!isalnum((unsigned char)at[strlen(word)]) && !is_in_comment(text, at))
            return true;
    return false;
}

static bool script_names(const kw_sources *sources, const char *arch)
{
    for (int i = 0; i < sources->count; i++) {
        const kw_source *file = &sources->files[i];
        if (kw_sources_is_lua(sources, file) && has_word(kw_text_string(&file->text), arch))
            return true;
    }
    return false;
}

/*
 * From sm_100 on, a GPU goes by two names, and Lua cannot make one string equal both. A script that knows only the
 * plain name is given that one, so that `target.arch == "sm_100"` holds on that GPU. The code is compiled for the
 * target's own architecture either way.
 */
json_t *kw_script_target_to_json(const kw_sources *sources, const kw_target *target)
{
    char plain[sizeof target->arch];

    snprintf(plain, sizeof plain, "sm_%d", kw_target_sm(target->arch));
    bool wants_plain = target->sm >= 100 && script_names(sources, plain) && !script_names(sources, target->arch);
    return json_pack("{s:s, s:i, s:i, s:i}", "arch", wants_plain ? plain : target->arch, "sm", target->sm, "smem_bytes",
                     target->smem_bytes, "sm_count", target->sm_count);
}
