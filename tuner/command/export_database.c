/* autotune export -o FILE.db */
#include "tuner/command/export.h"

#include "cache/export.h"
#include "cache/merge.h"
#include "cache/prune.h"
#include "generator/embedded.h"
#include "runtime/jit/carry.h"
#include "runtime/jit/maker.h"
#include "tuner/command/output.h"
#include "tuner/coverage.h"
#include "tuner/inheritance.h"

#include <inttypes.h>
#include <string.h>

enum {
    PRINTED_SERIES = 8,
    PRINTED_KEYS = 3
};

typedef struct exporter {
    const kw_source_db *source;
    const kw_session *session;
    kw_store *scratch; /* becomes the file */
    json_t *shapes;    /* of --shape and --shapes */
    bool fills;
    int filled, unchecked;
    json_t *far, *left_behind; /* for the result */
    kw_text far_lines;
} exporter;

/* The one bucketed dimension, or -1. */
static int only_bucketed(const kw_signature *signature)
{
    int found = -1, count = 0;

    for (int i = 0; i < signature->dim_count; i++) {
        if (signature->dims[i].kind == KW_DIM_BUCKET) {
            found = i;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

/* Such as "tokens=0..6, 13..1024". */
static void append_ranges(kw_text *text, const kw_dim *dim, int position, const kw_far_buckets *far)
{
    kw_text_printf(text, "%s=", dim->name);
    for (size_t i = 0; i < far->count; i++) {
        kw_bounds range = kw_dim_bucket(dim, far->shapes[i].values[position]);
        kw_text_printf(text, "%s%" PRId64, i ? ", " : "", range.min);
        while (i + 1 < far->count &&
               kw_dim_bucket(dim, far->shapes[i + 1].values[position]).min == range.max + dim->multiple_of)
            range.max = far->shapes[++i].values[position];
        if (range.max > range.min)
            kw_text_printf(text, "..%" PRId64, range.max);
    }
}

static void note_far(void *user, const kw_coverage *coverage, const kw_far_buckets *far)
{
    const kw_signature *signature = coverage->signature;
    exporter *e = user;
    json_t *keys = json_array();

    for (size_t i = 0; i < far->count; i++)
        json_array_append_new(keys, kw_key_text(&(kw_key){signature, coverage->revision, far->shapes[i]}, KW_FORM_KEY));
    if (json_array_size(e->far) < PRINTED_SERIES) {
        int position = only_bucketed(signature);
        kw_text_printf(&e->far_lines, "\n  %s %s on %s, %zu buckets: ", signature->name, far->series, far->device,
                       far->count);
        if (position >= 0)
            append_ranges(&e->far_lines, &signature->dims[position], position, far);
        for (size_t i = 0; position < 0 && i < far->count && i <= PRINTED_KEYS; i++)
            kw_text_printf(&e->far_lines, "%s%s", i ? "; " : "",
                           i < PRINTED_KEYS ? json_string_value(json_array_get(keys, i)) : "...");
    } else if (json_array_size(e->far) == PRINTED_SERIES) {
        kw_text_printf(&e->far_lines, "\n  and more, which --json lists");
    }
    json_array_append_new(e->far,
                          json_pack("{s:s, s:s, s:o}", "kernel", signature->name, "device", far->device, "keys", keys));
}

/* A tuned key is left behind if only another revision has its winner. A build is only a compile away. */
static kw_status note_left_behind(exporter *e, const char *kernel, const char *revision, kw_error *err)
{
    kw_entries inherited = {0}, winners = {0};
    kw_text list = {0};

    kw_status status = kw_entries_read_inherited(e->scratch, kernel, revision, &inherited, err);
    KW_FOR_EACH_ENTRY (entry, &inherited) {
        if (status != KW_OK || entry->kind != KW_ENTRY_WINNER)
            continue;
        status = kw_entries_add(&winners, kw_entry_copy(entry), err);
        json_array_append_new(e->left_behind,
                              json_pack("{s:s, s:s, s:s, s:s, s:s}", "kernel", kernel, "key", entry->key, "device",
                                        entry->device, "profile", entry->profile, "revision", entry->revision));
    }
    kw_inheritance_append(&list, &winners);
    if (winners.count > 0)
        kw_session_tell(e->session, KW_NEWS_WARNING,
                        "the export leaves behind %s of %s, tuned under other revisions than its latest, %.8s; tune "
                        "those keys again",
                        kw_text_string(&list), kernel, revision);
    kw_text_free(&list);
    kw_entries_free(&winners);
    kw_entries_free(&inherited);
    return status;
}

/* Entries that were merged in after an edit, or that await a new release's revision, are carried over in the copy. */
static kw_status use_script(exporter *e, kw_script *script, kw_coverage *coverage, kw_error *err)
{
    kw_inheritance inheritance;

    coverage->signature = script->signature;
    coverage->revision = script->revision.hex;
    KW_TRY(kw_maker_borrow(script, &coverage->maker, err));
    kw_status status =
        kw_carry_all(coverage->maker, e->scratch, coverage->device, coverage->threads, &inheritance, err);
    kw_inheritance_free(&inheritance);
    KW_TRY(status);
    KW_TRY(kw_keys_make_latest(e->scratch, &(kw_key){script->signature, script->revision.hex, {{0}}}, err));
    return e->fills ? kw_coverage_fill(coverage, &e->filled, err) : KW_OK;
}

static kw_status prepare_kernel(exporter *e, const char *kernel, kw_script *script, kw_error *err)
{
    kw_coverage coverage = {e->scratch, .shapes = e->shapes, .device = &e->session->device,
                            .threads = e->session->options.threads};
    kw_signature *stored;
    kw_hash latest;
    kw_status status = KW_OK;

    /* A damaged signature fails the export later, with the key that it spoils. */
    bool is_stored = kw_keys_read_latest(e->scratch, kernel, &stored, &latest, NULL) == KW_OK;
    coverage.signature = stored;
    coverage.revision = latest.hex;
    if (e->fills && !script)
        status = kw_fail(err, KW_ERROR_INPUT,
                         "--fill needs the script of %s; export that kernel alone, by its script's path", kernel);
    else if (script && (e->fills || (is_stored && strcmp(latest.hex, script->revision.hex) == 0)))
        status = use_script(e, script, &coverage, err);
    if (status == KW_OK && coverage.signature)
        status = note_left_behind(e, kernel, coverage.revision, err);
    if (status == KW_OK && coverage.signature)
        status = kw_coverage_find_far(&coverage, note_far, e, err);
    if (coverage.maker)
        coverage.maker->close(coverage.maker);
    kw_signature_free(stored);
    return status;
}

static kw_status prepare_kernels(exporter *e, kw_error *err)
{
    json_t *names, *name;
    size_t i;

    if (e->source->kernel)
        return prepare_kernel(e, e->source->kernel, e->source->known.script, err);
    kw_status status = kw_keys_list_kernels(e->scratch, &names, err);
    json_array_foreach (names, i, name) {
        const char *kernel = json_string_value(name);
        kw_script *script = NULL;
        if (status == KW_OK && !kw_sources_is_path(kernel) && kw_embedded_find("scripts/kernels/", kernel, ".lua"))
            status = kw_script_open(kernel, &script, err);
        if (status == KW_OK)
            status = prepare_kernel(e, kernel, script, err);
        kw_script_close(script);
    }
    json_decref(names);
    return status;
}

/* Also adds to *unchecked, unless that is NULL. */
static kw_status count_winners(kw_store *store, const char *kernel, int *count, int *unchecked, kw_error *err)
{
    kw_entries entries = {0};

    *count = 0;
    kw_status status = kw_entries_list(store, kernel, &entries, err);
    KW_FOR_EACH_ENTRY (entry, &entries) {
        *count += entry->kind == KW_ENTRY_WINNER;
        if (unchecked)
            *unchecked += entry->is_unchecked;
    }
    kw_entries_free(&entries);
    return status;
}

static bool is_left_behind(const exporter *e, const char *kernel)
{
    const json_t *left;
    size_t i;

    json_array_foreach (e->left_behind, i, left)
        if (strcmp(kw_json_string(left, "kernel"), kernel) == 0)
            return true;
    return false;
}

/* An edit must not turn a tuned deployment into an untuned one by the way. Leaving a kernel out may be meant. */
static kw_status spare_kernel(const exporter *e, kw_store *earlier, const char *kernel, kw_error *err)
{
    int before, after;

    KW_TRY(count_winners(e->scratch, kernel, &after, NULL, err));
    if (after > 0 || count_winners(earlier, kernel, &before, NULL, NULL) != KW_OK || before == 0)
        return KW_OK;
    if (is_left_behind(e, kernel))
        return kw_fail(err, KW_ERROR_NOT_FOUND,
                       "%s was left alone, since it has winners of %s and the new export would have none; tune "
                       "again, or remove the file first",
                       e->source->path, kernel);
    kw_session_tell(e->session, KW_NEWS_WARNING,
                    "%s had %d winner(s) of %s, and the new export has none; to combine exports, merge them into a "
                    "database and export that",
                    e->source->path, before, kernel);
    return KW_OK;
}

static kw_status spare_earlier_export(const exporter *e, kw_error *err)
{
    kw_status status = KW_OK;
    json_t *names = NULL, *name;
    kw_store *earlier;
    size_t i;

    if (kw_store_open(e->source->path, KW_ACCESS_READ, &earlier, NULL) != KW_OK)
        return KW_OK;
    kw_keys_list_kernels(earlier, &names, NULL);
    json_array_foreach (names, i, name)
        if (status == KW_OK)
            status = spare_kernel(e, earlier, json_string_value(name), err);
    json_decref(names);
    kw_store_close(earlier);
    return status;
}

static kw_status make_database(exporter *e, FILE *file, json_t **result, kw_error *err)
{
    kw_text bytes = {0};
    int refuted, winners;

    KW_TRY(kw_merge_draw(e->session->store, e->source->kernel, &e->scratch, err));
    KW_TRY(prepare_kernels(e, err));
    KW_TRY(kw_export_finish(e->scratch, &refuted, err));
    if (refuted > 0)
        kw_session_tell(e->session, KW_NEWS_WARNING, "left out: %d winner(s) whose code a trial found wrong", refuted);
    KW_TRY(kw_store_count(e->scratch, result, err));
    if (kw_json_integer(*result, "cubins") == 0)
        return kw_export_refuse_empty(e->source, "winners or builds", err);
    KW_TRY(spare_earlier_export(e, err));
    KW_TRY(count_winners(e->scratch, NULL, &winners, &e->unchecked, err));
    kw_status status = kw_export_append(&bytes, e->scratch, err);
    if (status == KW_OK)
        fwrite(bytes.data, 1, bytes.size, file);
    kw_text_free(&bytes);
    return status;
}

static void describe_database(const exporter *e, json_t *result)
{
    json_object_update_new(result, json_pack("{s:o, s:i, s:i, s:O, s:O}", "file", kw_json_text(e->source->path),
                                             "filled", e->filled, "unchecked", e->unchecked, "left_behind",
                                             e->left_behind, "far", e->far));
    kw_console_print("wrote %s: %lld winners and %lld builds in %lld bytes\n", e->source->path,
                     kw_json_integer(result, "winners"), kw_json_integer(result, "builds"),
                     kw_json_integer(result, "bytes"));
    if (e->fills)
        kw_console_print("%d of the builds fill buckets that have no winner\n", e->filled);
    if (e->far_lines.size > 0)
        kw_console_print(
            "libkernwright_rt would serve these buckets only from a far neighbour, which can be many times "
            "slower%s:%s\n",
            e->fills ? "" : "; --fill compiles a variant for each", kw_text_string(&e->far_lines));
    if (e->unchecked > 0)
        kw_session_tell(e->session, KW_NEWS_WARNING,
                        "%d winner(s) have not passed the checks of their kernel's latest revision, and resolve as "
                        "untimed; run autotune for their keys, which checks them without a search",
                        e->unchecked);
}

kw_status kw_export_database(const kw_source_db *source, json_t **result, kw_error *err)
{
    exporter e = {source, &source->session, .fills = source->request->given & KW_OPT(FILL), .far = json_array(),
                  .left_behind = json_array()};
    kw_output output;

    kw_status status = kw_output_open(source->path, e.session->store, true, &output, err);
    if (status == KW_OK && source->kernel)
        status = kw_setup_shapes(source->request, source->known.signature, KW_NEED_KEY, &e.shapes, err);
    if (status == KW_OK)
        status = make_database(&e, output.file, result, err);
    if ((status = kw_output_close(&output, status, err)) == KW_OK)
        describe_database(&e, *result);
    kw_store_close(e.scratch);
    json_decref(e.shapes);
    json_decref(e.far);
    json_decref(e.left_behind);
    kw_text_free(&e.far_lines);
    return status;
}
