/* autotune report */
#include "tuner/report/report.h"
#include "tuner/command/output.h"
#include "tuner/command/source.h"

/* The keys of --shape and --shapes, as the names in an object; NULL for all. */
static kw_status read_keys(const kw_source_db *s, json_t **keys, kw_error *err)
{
    kw_key key = {.signature = s->known.signature};
    json_t *shapes, *shape;
    size_t i;

    *keys = NULL;
    if (!key.signature)
        return KW_OK;
    KW_TRY(kw_setup_shapes(s->request, key.signature, KW_NEED_KEY, &shapes, err));
    *keys = json_array_size(shapes) > 0 ? json_object() : NULL;
    json_array_foreach (shapes, i, shape) {
        kw_shape_parse(key.signature, json_string_value(shape), KW_NEED_KEY, &key.shape, NULL);
        json_t *text = kw_key_text(&key, KW_FORM_KEY);
        json_object_set_new(*keys, json_string_value(text), json_true());
        json_decref(text);
    }
    json_decref(shapes);
    return KW_OK;
}

static kw_status report(const kw_source_db *s, json_t **result, kw_error *err)
{
    kw_output output;
    json_t *keys;

    KW_TRY(read_keys(s, &keys, err));
    kw_status status = kw_output_open(s->path, s->session.store, false, &output, err);
    if (status == KW_OK)
        status = kw_report_write(s->session.store, s->kernel, keys, output.file, result, err);
    json_decref(keys);
    KW_TRY(kw_output_close(&output, status, err));
    json_object_set_new(*result, "file", kw_json_text(s->path));
    kw_console_print("wrote %s: %lld winners and %lld trials, of which %lld failed\n", s->path,
                     kw_json_integer(*result, "winners"), kw_json_integer(*result, "trials"),
                     kw_json_integer(*result, "failed"));
    return KW_OK;
}

kw_status kw_command_report(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_source_db_read(request, report, result, err);
}
