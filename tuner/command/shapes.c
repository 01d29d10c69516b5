/* --shape, --shapes and --shard */
#include "tuner/command/commands.h"
#include "tuner/shapes/table.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_SHARDS = 1000000
};

typedef struct shard {
    int64_t index, count;
    const char *source;
} shard;

static kw_status parse_shard(const char *text, shard *out, kw_error *err)
{
    const char *slash = strchr(text, '/');
    char index[KW_NAME_BYTES];

    out->source = "--shard";
    if (!slash || snprintf(index, sizeof index, "%.*s", (int)(slash - text), text) >= (int)sizeof index ||
        !kw_integer_parse(index, &out->index) || !kw_integer_parse(slash + 1, &out->count) || out->count < 1 ||
        out->count > MAX_SHARDS || out->index < 0 || out->index > out->count)
        return kw_fail(err, KW_ERROR_INPUT,
                       "--shard is \"%.64s\"; write I/N, such as 3/8, with I from 0 to N-1 or from 1 to N", text);
    return KW_OK;
}

static int64_t array_variable(const char *suffix, int64_t otherwise)
{
    char name[KW_NAME_BYTES];
    int64_t value;

    snprintf(name, sizeof name, "SLURM_ARRAY_TASK_%s", suffix);
    const char *text = getenv(name);
    return !text ? otherwise : kw_integer_parse(text, &value) && value <= INT32_MAX ? value : -1;
}

/* Only evenly spaced tasks can tell their place among the others from these variables. */
static kw_status read_job_array(shard *out, kw_error *err)
{
    int64_t id = array_variable("ID", -1), count = array_variable("COUNT", -1), step = array_variable("STEP", 1);
    int64_t first = array_variable("MIN", 0), last = array_variable("MAX", first + (count - 1) * step);

    if (count < 1 || step < 1 || first < 0 || id < first || id > last || (id - first) % step != 0 ||
        (last - first) / step + 1 != count)
        return kw_fail(err, KW_ERROR_INPUT,
                       "SLURM_ARRAY_TASK_ID is set, but the array's tasks are not one even range; give --shard I/N, or "
                       "--shard 0/1 for every key");
    *out = (shard){(first + (id - first) / step) % count, count, "the Slurm job array"};
    return KW_OK;
}

static kw_status add_table(const char *path, kw_shape_list *list, kw_error *err)
{
    json_t *warnings = json_array(), *warning;
    size_t i;

    kw_status status = kw_shape_table_read(path, list, warnings, err);
    json_array_foreach (warnings, i, warning)
        kw_console_tell(KW_NEWS_WARNING, json_string_value(warning));
    json_decref(warnings);
    return status;
}

static kw_status gather(const kw_request *request, kw_shape_list *list, kw_error *err)
{
    for (int i = 0; i < request->count; i++) {
        kw_span span;
        if (request->options[i] == KW_OPT_SHAPES)
            KW_TRY(add_table(request->values[i], list, err));
        if (request->options[i] != KW_OPT_SHAPE)
            continue;
        KW_TRY(kw_span_parse(list->signature, request->values[i], list->need, &span, err));
        KW_TRY(kw_shape_list_add(list, &span, err));
    }
    return KW_OK;
}

/* A lone key is not shared out unasked: an array whose tasks each name their own shape must tune them all. */
static kw_status take_share(const kw_request *request, const kw_shape_list *list, json_t **out, kw_error *err)
{
    const char *text = kw_request_value(request, KW_OPT_SHARD, 0), *task = getenv("SLURM_ARRAY_TASK_ID");
    size_t keys = json_object_size(list->by_key);
    shard s = {0, 1, NULL};
    char note[256];

    if (text)
        KW_TRY(parse_shard(text, &s, err));
    else if (task && *task && keys > 1 && request->command->options & KW_OPT(SHARD))
        KW_TRY(read_job_array(&s, err));
    if (!(*out = kw_shape_list_share(list, (int)(s.index % s.count), (int)s.count)))
        return kw_fail_memory(err);
    if (s.count > 1) {
        snprintf(note, sizeof note, "shard %d/%d, from %s, has %zu of the %zu keys", (int)s.index, (int)s.count,
                 s.source, json_array_size(*out), keys);
        kw_console_tell(KW_NEWS_NOTE, note);
    }
    return KW_OK;
}

kw_status kw_setup_shapes(const kw_request *request, const kw_signature *signature, kw_shape_need need, json_t **out,
                          kw_error *err)
{
    const char *only = kw_request_value(request, KW_OPT_SHAPE, 0);
    kw_shape shape;

    *out = NULL;
    if (!(request->command->repeats & KW_OPT(SHAPE))) {
        KW_TRY(kw_shape_parse(signature, only, need, &shape, err));
        return (*out = json_pack("[o]", kw_json_text(only))) ? KW_OK : kw_fail_memory(err);
    }
    kw_shape_list list = {signature, need, json_object(), 0};
    kw_status status = gather(request, &list, err);
    if (status == KW_OK)
        status = take_share(request, &list, out, err);
    json_decref(list.by_key);
    return status;
}
