#include "tuner/shapes/list.h"

#include "core/hash.h"

#include <stdlib.h>

static kw_status add_shape(kw_shape_list *list, const kw_shape *shape, kw_error *err)
{
    kw_text key = {0}, text = {0};
    kw_status status = KW_OK;

    if (++list->added > KW_MAX_SHAPES)
        return kw_fail(err, KW_ERROR_INPUT, "there are more shapes than the limit of %d", KW_MAX_SHAPES);
    kw_shape_append(&key, list->signature, shape, KW_FORM_KEY);
    if (key.failed || !json_object_get(list->by_key, kw_text_string(&key))) {
        kw_shape_append(&text, list->signature, shape, KW_FORM_SHAPE);
        if (json_object_size(list->by_key) == KW_MAX_KEYS)
            status = kw_fail(err, KW_ERROR_INPUT, "the shapes cover more keys than the limit of %d", KW_MAX_KEYS);
        else if (key.failed || text.failed ||
                 json_object_set_new(list->by_key, kw_text_string(&key), json_string(kw_text_string(&text))) != 0)
            status = kw_fail_memory(err);
    }
    kw_text_free(&key);
    kw_text_free(&text);
    return status;
}

kw_status kw_shape_list_add(kw_shape_list *list, const kw_span *given, kw_error *err)
{
    kw_span span = *given;

    for (int i = 0; i < list->signature->dim_count; i++)
        if (span.dims[i].min == 0 && span.dims[i].max > 0 && list->need == KW_NEED_ALL)
            span.dims[i].min = 1; /* a bucket of 0 alone has nothing to time */
    kw_shape shape = kw_span_first(list->signature, &span);
    do
        KW_TRY(add_shape(list, &shape, err));
    while (kw_span_next(list->signature, &span, &shape));
    return KW_OK;
}

json_t *kw_shape_list_share(const kw_shape_list *list, int shard, int count)
{
    json_t *shapes = json_array(), *shape;
    const char *key;

    json_object_foreach (list->by_key, key, shape) {
        kw_hash hash = {0};
        kw_hash_add_string(&hash, list->signature->name);
        kw_hash_add_string(&hash, key);
        if (strtoull(hash.hex + 16, NULL, 16) % (unsigned)count == (unsigned)shard)
            json_array_append(shapes, shape);
    }
    return shapes;
}
