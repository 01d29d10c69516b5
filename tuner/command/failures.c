/* autotune failures */
#include "cache/history.h"
#include "tuner/command/source.h"

#include <string.h>

typedef struct listing {
    const kw_source_db *source;
    json_t *keys; /* those that were asked for; NULL for all */
    const kw_subject *subject;
    json_t *result;
} listing;

static void show_failure(void *user, const kw_failure *failure)
{
    listing *list = user;
    const kw_subject *subject = list->subject;
    const char *message = failure->message;

    kw_console_print("  %s: ", failure->outcome);
    kw_console_print_pairs("", failure->variant);
    for (const char *line = message; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        kw_console_print("    %.*s\n", length, line);
        line += length;
    }
    json_array_append_new(list->result,
                          json_pack("{s:s, s:s, s:s, s:s, s:O*, s:s, s:s}", "kernel", subject->kernel, "key",
                                    subject->key, "device", subject->device, "profile", subject->profile, "variant",
                                    failure->variant, "outcome", failure->outcome, "message", message));
}

static kw_status show_subject(void *user, const kw_subject *subject, kw_error *err)
{
    listing *list = user;
    const kw_source_db *source = list->source;
    bool is_current = source->kernel ? strcmp(subject->revision, source->known.revision.hex) == 0 : subject->is_latest;

    if (subject->failed == 0 || !is_current || (list->keys && !json_object_get(list->keys, subject->key)))
        return KW_OK;
    kw_console_print("%s%s %s on %s (profile %s)\n", json_array_size(list->result) ? "\n" : "", subject->kernel,
                     subject->key, subject->device, subject->profile);
    list->subject = subject;
    return kw_history_each_failed_variant(source->session.store, subject, show_failure, list, err);
}

static kw_status list_failures(const kw_source_db *source, json_t **result, kw_error *err)
{
    listing list = {source, NULL, NULL, *result = json_array()};

    kw_status status = kw_source_db_keys(source, &list.keys, err);
    if (status == KW_OK)
        status = kw_history_each_subject(source->session.store, source->kernel, show_subject, &list, err);
    if (status == KW_OK && json_array_size(*result) == 0)
        kw_console_print("no failed trials in %s\n", source->session.store->path);
    json_decref(list.keys);
    return status;
}

kw_status kw_command_failures(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_source_db_read(request, list_failures, result, err);
}
