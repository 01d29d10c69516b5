#include "tuner/command/source.h"

/* Only filling may need to know the GPU. */
static kw_status open_session(const kw_request *request, kw_session *out, kw_error *err)
{
    kw_target target;
    const kw_session_options options = {
        .database = kw_request_value(request, KW_OPT_DB, 0),
        .access = KW_ACCESS_READ,
        .target = request->given & KW_OPT(FILL) ? NULL : &target,
        .tell = kw_console_tell,
    };

    KW_TRY(kw_target_parse(KW_DEFAULT_ARCH, &target, err));
    return kw_session_open(&options, out, err);
}

kw_status kw_source_db_read(const kw_request *request, kw_status (*body)(const kw_source_db *, json_t **, kw_error *),
                            json_t **result, kw_error *err)
{
    bool has_shapes = request->given & (KW_OPT(SHAPE) | KW_OPT(SHAPES));
    const char *kernel = request->operand ? request->operand : has_shapes ? KW_DEFAULT_KERNEL : NULL;
    kw_source_db source = {.request = request, .path = kw_request_value(request, KW_OPT_OUTPUT, 0)};

    kw_status status = open_session(request, &source.session, err);
    if (status == KW_OK && kernel)
        status = kw_known_kernel_open(source.session.store, kernel, &source.known, err);
    if (status == KW_OK) {
        source.kernel = kernel ? source.known.signature->name : NULL;
        status = body(&source, result, err);
    }
    kw_known_kernel_close(&source.known);
    kw_session_close(&source.session);
    return status;
}

kw_status kw_source_db_keys(const kw_source_db *s, json_t **keys, kw_error *err)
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
