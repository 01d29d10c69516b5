#include "tuner/formats/npy_writer.h"

#include "core/text.h"
#include "tuner/formats/whole_file.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    LENGTH_OFFSET_BYTES = 8,
    HEADER_OFFSET_BYTES = 10,
    ALIGN_BYTES = 64
};

static bool is_widened(const kw_dtype *type)
{
    return type->exponent_bits > 0 && (type->bytes == 1 || (type->bytes == 2 && type->exponent_bits == 8));
}

/* e8m0 is a bare power of two. e4m3 has no infinity, and its last exponent is a number but for one NaN. */
static float widen(const kw_dtype *type, unsigned bits)
{
    int fraction_bits = 8 * type->bytes - type->exponent_bits - type->is_signed;
    unsigned most_exponent = (1u << type->exponent_bits) - 1, most_fraction = (1u << fraction_bits) - 1;
    unsigned exponent = bits >> fraction_bits & most_exponent, fraction = bits & most_fraction;
    bool has_infinity = type->is_signed && type->exponent_bits > 4, is_subnormal = exponent == 0 && type->is_signed;

    float size = ldexpf((float)(is_subnormal ? 2 * fraction : fraction + most_fraction + 1),
                        (int)exponent - (int)(most_exponent / 2) - fraction_bits);
    if (exponent == most_exponent && (has_infinity || fraction == most_fraction))
        size = has_infinity && fraction == 0 ? INFINITY : NAN;
    return bits >> (type->exponent_bits + fraction_bits) ? -size : size;
}

static void append_header(kw_text *file, const kw_dtype *type, int rank, const int64_t *extents)
{
    const char *kind = type->exponent_bits > 0 ? "f" : type->is_bool ? "b" : type->is_signed ? "i" : "u";

    kw_text_append(file, "\x93NUMPY\1\0\0", HEADER_OFFSET_BYTES);
    kw_text_printf(file, "{'descr': '<%s%d', 'fortran_order': False, 'shape': (", kind,
                   is_widened(type) ? (int)sizeof(float) : type->bytes);
    for (int axis = 0; axis < rank; axis++)
        kw_text_printf(file, "%" PRId64 ", ", extents[axis]);
    kw_text_printf(file, ")}%*s\n", (int)(ALIGN_BYTES - (file->size + strlen(")}\n")) % ALIGN_BYTES), "");
    const uint16_t length = (uint16_t)(file->size - HEADER_OFFSET_BYTES);
    if (!file->failed)
        memcpy(file->data + LENGTH_OFFSET_BYTES, &length, sizeof length);
}

kw_status kw_npy_write(const char *path, const kw_dtype *type, int rank, const int64_t *extents, const void *elements,
                       kw_error *err)
{
    kw_text file = {0};
    size_t count = 1;

    for (int axis = 0; axis < rank; axis++)
        count *= (size_t)extents[axis];
    append_header(&file, type, rank, extents);
    if (!is_widened(type))
        kw_text_append(&file, elements, count * (size_t)type->bytes);
    for (size_t i = 0; is_widened(type) && i < count; i++) {
        const float value =
            widen(type, type->bytes == 1 ? ((const uint8_t *)elements)[i] : ((const uint16_t *)elements)[i]);
        kw_text_append(&file, &value, sizeof value);
    }
    kw_status status = kw_text_status(&file, err);
    if (status == KW_OK)
        status = kw_whole_file_write(path, file.data, file.size, 0666, err);
    kw_text_free(&file);
    return status;
}
