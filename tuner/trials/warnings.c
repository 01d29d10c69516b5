#include "tuner/trials/warnings.h"

enum {
    MOST_TOLD = 50
};

static void tell_once(kw_session *session, json_t *warning)
{
    if (!session->warnings)
        session->warnings = json_array();
    size_t told = json_array_size(session->warnings);
    if (told > MOST_TOLD || kw_json_contains(session->warnings, warning))
        return;
    json_array_append(session->warnings, warning);
    kw_session_tell(session, KW_NEWS_NOTE, "%s",
                    told < MOST_TOLD ? json_string_value(warning) : "further warnings of the compiler are left out");
}

void kw_warnings_tell(kw_session *session, const kw_cubin *cubin)
{
    json_t *function, *warning;
    const char *name;
    size_t i;

    json_object_foreach (cubin->resources, name, function)
        json_array_foreach (json_object_get(function, "warnings"), i, warning)
            tell_once(session, warning);
}
