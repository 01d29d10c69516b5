#include "runtime/definitions.h"

#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

void kw_definition_free(kw_definition *definition)
{
    if (definition->maker)
        definition->maker->close(definition->maker);
    kw_signature_free(definition->stored);
    kw_text_free(&definition->json);
    free(definition);
}

static kw_status read_stored(kw_database *database, const char *kernel, const kw_error *no_script, kw_definition *out,
                             kw_error *err)
{
    kw_error why;

    kw_status status =
        kw_keys_read_latest(kw_database_begin_read(database), kernel, &out->stored, &out->revision, &why);
    if (status == KW_ERROR_NOT_FOUND && database->trouble.status != KW_OK && database->store->is_copy)
        why = database->trouble;
    kw_database_end_read(database, KW_OK, NULL, NULL); /* with no script, the database is not optional */
    out->signature = out->stored;
    if (status == KW_ERROR_NOT_FOUND && kw_can_compile)
        return kw_fail(err, status, "%s; and %s", no_script->message, why.message);
    return status == KW_OK ? KW_OK : kw_fail(err, status, "%s", why.message);
}

static kw_status open_definition(kw_database *database, const char *kernel, kw_definition *out, kw_error *err)
{
    kw_error no_script;

    kw_status status = kw_maker_open(kernel, &out->maker, &out->is_built_in, &no_script);
    if (status == KW_OK) {
        out->signature = out->maker->signature;
        out->revision = out->maker->revision;
    } else if (status == KW_ERROR_NOT_FOUND) {
        out->is_built_in = false;
        KW_TRY(read_stored(database, kernel, &no_script, out, err));
    } else {
        return kw_fail(err, status, "%s", no_script.message);
    }
    json_t *json = json_copy(out->signature->json);
    json_object_set_new(json, "revision", json_string(out->revision.hex));
    kw_json_append(&out->json, json);
    json_decref(json);
    return kw_text_status(&out->json, err);
}

static bool is_same(const kw_definition *a, const kw_definition *b)
{
    return strcmp(a->revision.hex, b->revision.hex) == 0 && !a->maker == !b->maker && a->is_built_in == b->is_built_in;
}

/* Puts `fresh`, or the known definition that it equals, first in the list. */
static kw_definition *intern(kw_runtime *runtime, kw_definition *fresh)
{
    pthread_mutex_lock(&runtime->lock);
    kw_definition **link = &runtime->definitions;
    while (*link && !is_same(*link, fresh))
        link = &(*link)->next;
    kw_definition *found = *link ? *link : fresh;
    *link = found->next;
    found->next = runtime->definitions;
    runtime->definitions = found;
    pthread_mutex_unlock(&runtime->lock);
    return found;
}

const kw_definition *kw_definition_recall(kw_runtime *runtime, const char *kernel)
{
    pthread_mutex_lock(&runtime->lock);
    const kw_definition *known = runtime->definitions;
    while (known && !((known->is_built_in || known->stored) && strcmp(known->signature->name, kernel) == 0))
        known = known->next;
    pthread_mutex_unlock(&runtime->lock);
    return known;
}

kw_status kw_definition_find(kw_runtime *runtime, const char *kernel, const kw_definition **out, kw_error *err)
{
    *out = kw_definition_recall(runtime, kernel);
    if (*out && (*out)->is_built_in)
        return KW_OK;

    kw_definition *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return kw_fail_memory(err);
    kw_status status = open_definition(&runtime->database, kernel, fresh, err);
    *out = status == KW_OK ? intern(runtime, fresh) : NULL;
    if (*out != fresh)
        kw_definition_free(fresh);
    return status;
}

kw_status kw_runtime_signature(kw_runtime *runtime, const char *kernel, const char **json, kw_error *err)
{
    const kw_definition *definition;

    if (json)
        *json = NULL;
    if (!runtime || !kernel || !json)
        return kw_fail(err, KW_ERROR_INPUT, "the runtime, the kernel's name or the place for its signature is null");
    KW_TRY(kw_definition_find(runtime, kernel, &definition, err));
    *json = definition->json.data;
    return KW_OK;
}
