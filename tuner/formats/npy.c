/* NumPy's .npy format:
 *
 *   "\x93NUMPY"   major   minor   header length   header   elements, to the end of the file
 *
 * The length is little-endian, with 2 bytes in version 1 and 4 in versions 2 and 3. The header is a Python literal
 * whose three keys come in any order, then white space:
 *
 *   {'descr': '<i4', 'fortran_order': False, 'shape': (8, 2048), }
 */
#include "tuner/formats/stored.h"

#include <string.h>

enum {
    VERSION_OFFSET_BYTES = 6,
    LENGTH_OFFSET_BYTES = 8,
    MAX_HEADER_BYTES = 65536
};

/* *end is a zero byte, which no token contains, so scanning stops there without a bounds check. */
typedef struct cursor {
    const char *at, *end;
} cursor;

typedef struct span {
    const char *bytes;
    size_t size;
} span;

static kw_status fail_expecting(const cursor *in, const char *expected, kw_error *err)
{
    size_t left = (size_t)(in->end - in->at);
    kw_printable found = kw_printable_make(in->at, left < 24 ? left : 24);

    return kw_fail(err, KW_ERROR_INPUT, "damaged .npy header: expected %s at \"%s\"; save it again with numpy.save",
                   expected, found.text);
}

static void skip_space(cursor *in)
{
    in->at += strspn(in->at, " \t\r\n");
}

static bool take(cursor *in, const char *token)
{
    skip_space(in);
    if (strncmp(in->at, token, strlen(token)) != 0)
        return false;
    in->at += strlen(token);
    return true;
}

static bool take_string(cursor *in, span *out)
{
    skip_space(in);
    const char *close = *in->at == '\'' || *in->at == '"' ? strchr(in->at + 1, *in->at) : NULL;
    if (!close)
        return false;
    *out = (span){in->at + 1, (size_t)(close - in->at - 1)};
    in->at = close + 1;
    return true;
}

/* Saturates: a number too large to hold is past the element limit anyway. */
static bool take_extent(cursor *in, int64_t *extent)
{
    skip_space(in);
    const char *start = in->at;
    for (*extent = 0; *in->at >= '0' && *in->at <= '9'; in->at++)
        *extent = *extent >= INT64_MAX / 10 ? INT64_MAX : *extent * 10 + (*in->at - '0');
    if (in->at == start)
        return false;
    take(in, "L"); /* Python 2 marks long integers */
    return true;
}

static kw_status refuse_type(char kind, span descr, kw_error *err)
{
    kw_printable shown = kw_printable_make(descr.bytes, descr.size);

    if (kind == 'O')
        return kw_fail(err, KW_ERROR_INPUT,
                       "holds pickled Python objects, which are never loaded; pad the rows to one width with -1 and "
                       "save them as int32");
    return kw_fail(err, KW_ERROR_INPUT, "holds %s (\"%s\"), not integers; save the indices with .astype(numpy.int32)",
                   kind == 'f' ? "floats" : "another type", shown.text);
}

static kw_status parse_descr(cursor *in, kw_stored *out, kw_error *err)
{
    span descr;

    if (take(in, "["))
        return kw_fail(err, KW_ERROR_INPUT, "holds records, not integers; save the field that has the indices");
    if (!take_string(in, &descr))
        return fail_expecting(in, "a type such as '<i4'", err);

    /* The closing quote follows the span, so even an empty one has a first byte. */
    char order = descr.bytes[0];
    size_t marks = strchr("<>|=", order) ? 1 : 0;
    const char *type = descr.bytes + marks;
    if (descr.size != marks + 2 || !strchr("iu", type[0]) || !strchr("1248", type[1]))
        return refuse_type(type[0], descr, err);
    out->is_signed = type[0] == 'i';
    out->element_bytes = type[1] - '0';
    out->big_endian = order == '>' || (order != '<' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    return KW_OK;
}

static kw_status parse_order(cursor *in, kw_stored *out, kw_error *err)
{
    out->fortran_order = take(in, "True");
    return out->fortran_order || take(in, "False") ? KW_OK : fail_expecting(in, "True or False", err);
}

static kw_status parse_shape(cursor *in, kw_stored *out, kw_error *err)
{
    if (!take(in, "("))
        return fail_expecting(in, "a shape such as (8, 2048)", err);
    while (!take(in, ")")) {
        int64_t extent;
        if (!take_extent(in, &extent))
            return fail_expecting(in, "an extent of 0 or more", err);
        KW_TRY(kw_stored_add_axis(out, extent, err));
        if (!take(in, ",") && *in->at != ')')
            return fail_expecting(in, "a comma or the end of the shape", err);
    }
    return KW_OK;
}

static const struct {
    const char *key;
    kw_status (*parse)(cursor *in, kw_stored *out, kw_error *err);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

/* `seen` has a bit for each of `fields`. */
static kw_status parse_field(cursor *in, unsigned *seen, kw_stored *out, kw_error *err)
{
    cursor start = *in;
    span key;

    if (take_string(in, &key) && take(in, ":")) {
        for (size_t i = 0; i < KW_COUNT(fields); i++) {
            if (*seen & 1u << i || key.size != strlen(fields[i].key) || memcmp(key.bytes, fields[i].key, key.size) != 0)
                continue;
            *seen |= 1u << i;
            return fields[i].parse(in, out, err);
        }
    }
    return fail_expecting(&start, "each of 'descr', 'fortran_order' and 'shape' once", err);
}

static kw_status parse_header(const kw_text *header, kw_stored *out, kw_error *err)
{
    cursor in = {kw_text_string(header), kw_text_string(header) + header->size};
    unsigned seen = 0;

    if (!take(&in, "{"))
        return fail_expecting(&in, "a dictionary", err);
    for (size_t i = 0; i < KW_COUNT(fields); i++) {
        KW_TRY(parse_field(&in, &seen, out, err));
        if (!take(&in, ",") && *in.at != '}')
            return fail_expecting(&in, "a comma", err);
    }
    if (!take(&in, "}"))
        return fail_expecting(&in, "the end of the dictionary", err);
    skip_space(&in);
    return in.at == in.end ? KW_OK : fail_expecting(&in, "only spaces after the dictionary", err);
}

kw_status kw_npy_locate(const kw_array_file *file, const char *name, kw_stored *out, kw_error *err)
{
    unsigned char version[2] = {0};
    kw_text header = {0};

    if (name)
        return kw_fail(err, KW_ERROR_INPUT, "a .npy file holds one unnamed array; leave out \":%s\"", name);
    KW_TRY(kw_array_file_read(file, VERSION_OFFSET_BYTES, version, sizeof version, err));
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return kw_fail(err, KW_ERROR_INPUT, "unknown .npy version %d.%d; save it as version 1.0, 2.0 or 3.0",
                       version[0], version[1]);

    int length_bytes = version[0] == 1 ? 2 : 4;
    kw_status status =
        kw_array_file_read_header(file, LENGTH_OFFSET_BYTES, length_bytes, MAX_HEADER_BYTES, &header, err);
    if (status == KW_OK) {
        out->offset_bytes = LENGTH_OFFSET_BYTES + length_bytes + header.size;
        out->size_bytes = file->size_bytes - out->offset_bytes;
        status = parse_header(&header, out, err);
    }
    kw_text_free(&header);
    return status;
}
