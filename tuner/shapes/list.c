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

static kw_status add_from(kw_shape_list *list, const kw_span *span, int position, kw_shape *shape, kw_error *err)
{
    if (position == list->signature->dim_count)
        return add_shape(list, shape, err);

    const kw_dim *dim = &list->signature->dims[position];
    kw_bounds range = span->dims[position];
    if (range.min == 0 && range.max > 0 && list->need == KW_NEED_ALL) /* a bucket of 0 alone has nothing to time */
        range.min = 1;
    for (;;) {
        int64_t end = dim->kind == KW_DIM_BUCKET ? kw_dim_bucket(dim, range.min).max : range.max;
        shape->values[position] = end < range.max ? end : range.max;
        KW_TRY(add_from(list, span, position + 1, shape, err));
        if (end >= range.max)
            return KW_OK;
        range.min = end + 1;
    }
}

kw_status kw_shape_list_add(kw_shape_list *list, const kw_span *span, kw_error *err)
{
    kw_shape shape = {{0}};
    return add_from(list, span, 0, &shape, err);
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
