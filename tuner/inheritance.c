#include "tuner/inheritance.h"

#include "generator/embedded.h"
#include "runtime/jit/carry.h"
#include "runtime/jit/maker.h"

#include <string.h>

enum {
    NAMED_KEYS = 3
};

void kw_inheritance_append(kw_text *text, const kw_entries *entries)
{
    size_t builds = 0, named = 0;
    const char *last = "";

    KW_FOR_EACH_ENTRY (entry, entries)
        builds += entry->kind == KW_ENTRY_BUILD;
    size_t winners = entries->count - builds;
    if (winners > 0)
        kw_text_printf(text, "%zu winner%s%s", winners, winners == 1 ? "" : "s", builds > 0 ? " and " : "");
    if (builds > 0)
        kw_text_printf(text, "%zu build%s", builds, builds == 1 ? "" : "s");
    KW_FOR_EACH_ENTRY (entry, entries) {
        if (strcmp(entry->key, last) != 0 && named++ <= NAMED_KEYS)
            kw_text_printf(text, "%s%s", named == 1 ? " (" : "; ", named > NAMED_KEYS ? "..." : entry->key);
        last = entry->key;
    }
    kw_text_printf(text, "%s", named > 0 ? ")" : "");
}

static void warn_of_built_in(const kw_session *session, const kw_script *script)
{
    const char *name = script->signature->name;
    kw_script *built_in = NULL;

    if (script->sources.folder && kw_embedded_find("scripts/kernels/", name, ".lua") &&
        kw_script_open(name, &built_in, NULL) == KW_OK && strcmp(built_in->revision.hex, script->revision.hex) != 0)
        kw_session_tell(
            session, KW_NEWS_WARNING,
            "this script is named \"%s\", as a built-in kernel is. It displaces the built-in for callers of "
            "libkernwright_rt and in an export, while libkernwright and Python still give that name the "
            "built-in; rename it to keep both",
            name);
    kw_script_close(built_in);
}

/* Those of the revision that callers by name get now. Older ones were told of when they were displaced. */
static kw_status warn_of_displaced(const kw_session *session, const kw_script *script, const kw_entries *left,
                                   kw_error *err)
{
    kw_entries displaced = {0};
    kw_status status = KW_OK;
    kw_text list = {0};

    KW_FOR_EACH_ENTRY (entry, left)
        if (status == KW_OK && entry->is_latest)
            status = kw_entries_add(&displaced, kw_entry_copy(entry), err);
    if (displaced.count > 0) {
        kw_inheritance_append(&list, &displaced);
        kw_session_tell(session, KW_NEWS_WARNING,
                        "this script displaces revision %.8s of \"%s\" for callers by name, with %s whose code it does "
                        "not give; tune those again, or rename it if it is another kernel",
                        displaced.items[0].revision, script->signature->name, kw_text_string(&list));
    }
    kw_text_free(&list);
    kw_entries_free(&displaced);
    return status;
}

static void tell_of_carried(const kw_session *session, const kw_entries *carried)
{
    size_t unchecked = 0;
    kw_text line = {0};

    KW_FOR_EACH_ENTRY (entry, carried)
        unchecked += entry->is_unchecked;
    kw_inheritance_append(&line, carried);
    kw_text_printf(&line, " carried over to this revision, with the same machine code");
    if (unchecked > 0)
        kw_text_printf(&line, "; the checks have changed for %zu, which tuning checks again without a search",
                       unchecked);
    if (carried->count > 0)
        kw_session_tell(session, KW_NEWS_NOTE, "%s", kw_text_string(&line));
    kw_text_free(&line);
}

kw_status kw_inheritance_take(kw_session *session, kw_script *script, kw_error *err)
{
    kw_inheritance inheritance;
    kw_maker *maker;

    if (!session->store->writable || strcmp(session->heir.hex, script->revision.hex) == 0)
        return KW_OK;
    session->heir = script->revision;
    warn_of_built_in(session, script);
    KW_TRY(kw_maker_borrow(script, &maker, err));
    kw_status status =
        kw_carry_all(maker, session->store, &session->device, session->options.threads, &inheritance, err);
    if (status == KW_OK) {
        tell_of_carried(session, &inheritance.carried);
        status = warn_of_displaced(session, script, &inheritance.left, err);
    }
    kw_inheritance_free(&inheritance);
    maker->close(maker);
    return status;
}
