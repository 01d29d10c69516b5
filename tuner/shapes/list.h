/* The shapes that one command works on: the first that is given for each key, in the order given. */
#ifndef KW_TUNER_SHAPES_LIST_H
#define KW_TUNER_SHAPES_LIST_H

#include "core/json.h"
#include "core/shape.h"

enum {
    KW_MAX_KEYS = 100000,
    KW_MAX_SHAPES = 2000000 /* counting repeats, so that a table of ranges cannot take for ever */
};

typedef struct kw_shape_list {
    const kw_signature *signature;
    kw_shape_need need; /* KW_NEED_ALL when the shapes are to be timed */
    json_t *by_key;     /* an object of each shape's text */
    int added;
} kw_shape_list;

/* Adds one shape for each bucket that the span touches: the span's last value in it. */
kw_status kw_shape_list_add(kw_shape_list *list, const kw_span *given, kw_error *err);

/* The shapes' texts, of the keys in one of `count` shards. A key's shard depends on its kernel's name and itself alone.
 */
json_t *kw_shape_list_share(const kw_shape_list *list, int shard, int count);

#endif
