/* The safetensors format:
 *
 *   header length (8 bytes, little-endian)   header   data
 *
 * The header is a JSON object with an entry for each tensor, and perhaps "__metadata__", which is not one:
 *
 *   {"indices": {"dtype": "I32", "shape": [8, 2048], "data_offsets": [0, 65536]}}
 *
 * Offsets count from the start of the data, and the tensors cover it exactly. Elements are little-endian, in C order.
 */
#include "tuner/formats/stored.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

enum {
    LENGTH_BYTES = 8,
    MAX_HEADER_BYTES = 16 << 20,
    MAX_HEADER_VALUES = 1 << 20, /* a tensor takes about 8, and jansson spends up to 250 bytes on each */
    MAX_LISTED_BYTES = 600       /* leaves room in a kw_error for the path and the advice */
};

typedef struct byte_range {
    uint64_t begin, end;
} byte_range;

static const struct {
    const char *dtype;
    int element_bytes;
    bool is_signed;
} integer_types[] = {{"I8", 1, true},  {"I16", 2, true},  {"I32", 4, true},  {"I64", 8, true},
                     {"U8", 1, false}, {"U16", 2, false}, {"U32", 4, false}, {"U64", 8, false}};

static kw_printable printable(const char *string)
{
    return kw_printable_make(string, strlen(string));
}

static kw_status fail_damaged(const char *name, const char *problem, kw_error *err)
{
    kw_printable shown = printable(name);

    return kw_fail(err, KW_ERROR_INPUT, "damaged safetensors header: tensor \"%s\" %s; save it again", shown.text,
                   problem);
}

static bool is_size(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

/* False when the tensor does not hold integers. */
static bool read_type(const json_t *tensor, kw_stored *out)
{
    const json_t *dtype = json_object_get(tensor, "dtype");

    for (size_t i = 0; json_is_string(dtype) && i < KW_COUNT(integer_types); i++) {
        const char *known = integer_types[i].dtype;
        if (json_string_length(dtype) == strlen(known) && strcmp(json_string_value(dtype), known) == 0) {
            out->element_bytes = integer_types[i].element_bytes;
            out->is_signed = integer_types[i].is_signed;
            return true;
        }
    }
    return false;
}

static kw_status refuse_type(const json_t *tensor, const char *name, kw_error *err)
{
    const char *dtype = json_string_value(json_object_get(tensor, "dtype"));
    if (!dtype)
        return fail_damaged(name, "has no dtype", err);

    kw_printable shown_name = printable(name), shown_type = printable(dtype);
    return kw_fail(err, KW_ERROR_INPUT,
                   "tensor \"%s\" holds %s (\"%s\"), not integers; name the index tensor, or save it as I32 or I64",
                   shown_name.text, dtype[0] == 'F' || strcmp(dtype, "BF16") == 0 ? "floats" : "another type",
                   shown_type.text);
}

static kw_status read_shape(const json_t *tensor, const char *name, kw_stored *out, kw_error *err)
{
    const json_t *shape = json_object_get(tensor, "shape"), *extent;
    size_t axis;

    if (!json_is_array(shape))
        return fail_damaged(name, "has no shape", err);
    json_array_foreach (shape, axis, extent) {
        if (!is_size(extent))
            return fail_damaged(name, "has an extent that is not an integer of 0 or more", err);
        KW_TRY(kw_stored_add_axis(out, json_integer_value(extent), err));
    }
    return KW_OK;
}

static kw_status read_range(const json_t *tensor, const char *name, uint64_t data_bytes, byte_range *out, kw_error *err)
{
    const json_t *offsets = json_object_get(tensor, "data_offsets");
    const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);

    *out = (byte_range){(uint64_t)json_integer_value(begin), (uint64_t)json_integer_value(end)};
    if (json_array_size(offsets) != 2 || !is_size(begin) || !is_size(end) || out->begin > out->end)
        return fail_damaged(name, "has no data_offsets of the form [begin, end]", err);
    if (out->end > data_bytes) {
        kw_printable shown = printable(name);
        return kw_fail(err, KW_ERROR_INPUT,
                       "truncated or damaged: tensor \"%s\" needs %" PRIu64 " bytes of data, but there are %" PRIu64
                       "; copy or save it again",
                       shown.text, out->end, data_bytes);
    }
    return KW_OK;
}

/* Looks at every tensor: a file that is cut short or inconsistent anywhere is not trusted for the chosen one. */
static kw_status check_ranges(json_t *tensors, const char *chosen, byte_range own, uint64_t data_bytes, kw_error *err)
{
    uint64_t covered_bytes = 0;
    const char *name;
    json_t *tensor;

    json_object_foreach (tensors, name, tensor) {
        byte_range range;
        KW_TRY(read_range(tensor, name, data_bytes, &range, err));
        bool overlaps = range.begin < own.end && own.begin < range.end && strcmp(name, chosen) != 0;
        covered_bytes += range.end - range.begin;
        if (overlaps || covered_bytes > data_bytes)
            return fail_damaged(name, "leaves two tensors with the same bytes", err);
    }
    if (covered_bytes < data_bytes)
        return kw_fail(err, KW_ERROR_INPUT,
                       "longer than its header says: the tensors cover %" PRIu64 " of %" PRIu64
                       " bytes of data; copy or save it again",
                       covered_bytes, data_bytes);
    return KW_OK;
}

/* Integer tensors come first, so that they survive when a long list is cut. */
static void list_names(json_t *tensors, kw_text *list)
{
    size_t listed = 0;
    const char *name;
    json_t *tensor;

    for (int integers = 1; integers >= 0; integers--) {
        json_object_foreach (tensors, name, tensor) {
            kw_stored unused;
            if (list->size >= MAX_LISTED_BYTES || read_type(tensor, &unused) != integers)
                continue;
            kw_printable shown = printable(name);
            kw_text_printf(list, "%s%s", listed++ > 0 ? ", " : "", shown.text);
        }
    }
    if (listed < json_object_size(tensors))
        kw_text_printf(list, ", and %zu more", json_object_size(tensors) - listed);
}

static kw_status refuse_name(json_t *tensors, const char *name, kw_error *err)
{
    kw_text list = {0};

    if (json_object_size(tensors) == 0)
        return kw_fail(err, KW_ERROR_INPUT, "holds no tensors; save the indices in it");
    list_names(tensors, &list);
    if (name) {
        kw_printable shown = printable(name);
        kw_error_set(err, KW_ERROR_INPUT, "has no tensor \"%s\"; choose one with FILE:name (tensors: %s)", shown.text,
                     kw_text_string(&list));
    } else {
        kw_error_set(err, KW_ERROR_INPUT, "holds %zu tensors; choose one with FILE:name (tensors: %s)",
                     json_object_size(tensors), kw_text_string(&list));
    }
    kw_text_free(&list);
    return KW_ERROR_INPUT;
}

static kw_status locate_tensor(json_t *tensors, const char *name, byte_range data, kw_stored *out, kw_error *err)
{
    byte_range range;

    json_object_del(tensors, "__metadata__");
    if (!name && json_object_size(tensors) == 1)
        name = json_object_iter_key(json_object_iter(tensors));
    const json_t *tensor = name ? json_object_get(tensors, name) : NULL;
    if (!tensor)
        return refuse_name(tensors, name, err);
    if (!read_type(tensor, out))
        return refuse_type(tensor, name, err);
    KW_TRY(read_shape(tensor, name, out, err));
    KW_TRY(read_range(tensor, name, data.end - data.begin, &range, err));
    out->offset_bytes = data.begin + range.begin;
    out->size_bytes = range.end - range.begin;
    return check_ranges(tensors, name, range, data.end - data.begin, err);
}

/* Never fewer than the values inside the JSON, since each follows a comma or an opening bracket. */
static size_t count_values(const kw_text *json)
{
    size_t values = 0;
    bool quoted = false;

    for (size_t i = 0; i < json->size; i++) {
        char byte = json->data[i];
        if (byte == '"')
            quoted = !quoted;
        else if (quoted)
            i += byte == '\\';
        else
            values += byte == ',' || byte == '[' || byte == '{';
    }
    return values;
}

/* The caller releases *tensors, on failure too. */
static kw_status parse_header(const kw_text *header, json_t **tensors, kw_error *err)
{
    json_error_t problem;

    if (count_values(header) > MAX_HEADER_VALUES)
        return kw_fail(err, KW_ERROR_INPUT,
                       "its header is past the limit of %d JSON values; save the tensor in a file of its own",
                       MAX_HEADER_VALUES);
    *tensors = json_loadb(kw_text_string(header), header->size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (json_is_object(*tensors))
        return KW_OK;
    kw_printable shown = printable(*tensors ? "not a JSON object" : problem.text); /* jansson quotes the input */
    return kw_fail(err, KW_ERROR_INPUT, "damaged safetensors header: %s; save it again", shown.text);
}

kw_status kw_safetensors_locate(const kw_array_file *file, const char *name, kw_stored *out, kw_error *err)
{
    kw_text header = {0};
    json_t *tensors = NULL;

    kw_status status = kw_array_file_read_header(file, 0, LENGTH_BYTES, MAX_HEADER_BYTES, &header, err);
    if (status == KW_OK)
        status = parse_header(&header, &tensors, err);
    if (status == KW_OK)
        status = locate_tensor(tensors, name, (byte_range){LENGTH_BYTES + header.size, file->size_bytes}, out, err);
    json_decref(tensors);
    kw_text_free(&header);
    return status;
}
