#include "tuner/command/shipped.h"

#include <string.h>

static bool is_adapted(const kw_choice *choice)
{
    return !json_equal(choice->variant, choice->source.variant);
}

static bool is_stale(const kw_choice *choice, const char *revision)
{
    return strcmp(choice->source.revision, revision) != 0;
}

json_t *kw_shipped_describe(const kw_choice *choice, const char *revision)
{
    const kw_entry *source = &choice->source;

    if (source->kind != KW_ENTRY_SHIPPED)
        return NULL;
    return json_pack("{s:s, s:s, s:s, s:f, s:b, s:b}", "key", source->key, "device", source->device, "profile",
                     source->profile, "median_us", source->median_ns / 1e3, "stale", is_stale(choice, revision),
                     "adapted", is_adapted(choice));
}

void kw_shipped_append_origin(kw_text *text, const kw_choice *choice, const char *revision)
{
    kw_text_printf(text, "the %sshipped winner", is_adapted(choice) ? "nearest that the script allows to the " : "");
    if (choice->is_other_key)
        kw_text_printf(text, " of the near bucket %s", choice->source.key);
    kw_text_printf(text, " for %s%s, not measured here", choice->source.device,
                   is_stale(choice, revision) ? " under an older revision" : "");
}
