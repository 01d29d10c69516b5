/* autotune export, and its form as text */
#include "tuner/command/export.h"

#include "cache/merge.h"
#include "cache/refutations.h"
#include "cache/shipped.h"
#include "core/path.h"
#include "tuner/command/output.h"

kw_status kw_export_refuse_empty(const kw_source_db *source, const char *what, kw_error *err)
{
    return kw_fail(err, KW_ERROR_NOT_FOUND, "%s has no %s%s%s to export; tune first, or name another file with --db",
                   source->session.store->path, what, source->kernel ? " of " : "",
                   source->kernel ? source->kernel : "");
}

static kw_status list_winners(const kw_source_db *source, json_t **out, kw_error *err)
{
    kw_store *scratch;
    int refuted = 0;

    KW_TRY(kw_merge_draw(source->session.store, source->kernel, &scratch, err));
    kw_status status = kw_refutations_apply(scratch, "winner", &refuted, err);
    if (status == KW_OK)
        status = kw_shipped_list(scratch, source->kernel, out, err);
    kw_store_close(scratch);
    return status;
}

static kw_status write_text(const kw_source_db *source, const kw_text *text, json_t **result, kw_error *err)
{
    size_t count = json_array_size(*result);
    kw_output output;

    kw_status status = kw_output_open(source->path, source->session.store, false, &output, err);
    if (status == KW_OK)
        fputs(kw_text_string(text), output.file);
    KW_TRY(kw_output_close(&output, status, err));
    json_decref(*result);
    *result = json_pack("{s:o, s:I}", "file", kw_json_text(source->path), "winners", (json_int_t)count);
    kw_console_print("wrote %s: %zu winners\n", source->path, count);
    return KW_OK;
}

static kw_status export_text(const kw_source_db *source, json_t **result, kw_error *err)
{
    kw_text text = {0};
    json_t *winner;
    size_t i;

    KW_TRY(list_winners(source, result, err));
    json_array_foreach (*result, i, winner)
        kw_shipped_append(&text, winner);
    kw_status status = i == 0 ? kw_export_refuse_empty(source, "winners", err) : kw_text_status(&text, err);
    if (status == KW_OK && source->path)
        status = write_text(source, &text, result, err);
    else if (status == KW_OK)
        kw_console_print_text(&text);
    kw_text_free(&text);
    return status;
}

kw_status kw_command_export(const kw_request *request, json_t **result, kw_error *err)
{
    static const char *const database_suffixes[] = {".db", ".sqlite", ".sqlite3"};
    const char *path = kw_request_value(request, KW_OPT_OUTPUT, 0);

    for (size_t i = 0; path && i < KW_COUNT(database_suffixes); i++)
        if (kw_path_has_suffix(path, database_suffixes[i]))
            return kw_source_db_read(request, kw_export_database, result, err);
    if (request->given & (KW_OPT(FILL) | KW_OPT(SHAPE) | KW_OPT(SHAPES)))
        return kw_fail(err, KW_ERROR_INPUT, "--fill, --shape and --shapes are for a database; add -o FILE.db");
    return kw_source_db_read(request, export_text, result, err);
}
