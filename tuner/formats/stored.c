#include "tuner/formats/stored.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 32768
};

/* Visits the C-order position of each element, in the order that the file holds them. */
typedef struct walk {
    int rank;
    struct {
        int64_t extent, stride, index;
    } axes[KW_ARRAY_MAX_RANK]; /* the one that changes fastest in the file comes first */
    int64_t position;
} walk;

kw_printable kw_printable_make(const char *bytes, size_t size)
{
    kw_printable out = {{0}};
    size_t used = 0, i = 0;

    for (; i < size && used + sizeof "\\xff..." <= sizeof out.text; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte >= ' ' && byte <= '~')
            out.text[used++] = (char)byte;
        else
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "\\x%02x", byte);
    }
    if (i < size)
        memcpy(out.text + used, "...", sizeof "...");
    return out;
}

static uint64_t decode_unsigned(const unsigned char *bytes, int size, bool big_endian)
{
    uint64_t bits = 0;

    for (int i = 0; i < size; i++)
        bits = bits << 8 | bytes[big_endian ? i : size - 1 - i];
    return bits;
}

kw_status kw_array_file_read(const kw_array_file *file, uint64_t offset_bytes, void *bytes, size_t size, kw_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, size - done, (off_t)(offset_bytes + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return kw_fail(err, KW_ERROR_INPUT, "truncated after %" PRIu64 " bytes; copy or save it again",
                           offset_bytes + done);
        else if (errno != EINTR)
            return kw_fail(err, KW_ERROR_INPUT, "cannot read it: %s", strerror(errno));
    }
    return KW_OK;
}

kw_status kw_array_file_read_header(const kw_array_file *file, uint64_t field_offset_bytes, int field_bytes,
                                    size_t max_bytes, kw_text *header, kw_error *err)
{
    unsigned char field[8] = {0};

    KW_TRY(kw_array_file_read(file, field_offset_bytes, field, (size_t)field_bytes, err));
    uint64_t size = decode_unsigned(field, field_bytes, false);
    uint64_t start = field_offset_bytes + (uint64_t)field_bytes;
    if (size > file->size_bytes || start > file->size_bytes - size)
        return kw_fail(err, KW_ERROR_INPUT,
                       "truncated or damaged: its header claims %" PRIu64 " bytes, but the whole file has %" PRIu64
                       "; copy or save it again",
                       size, file->size_bytes);
    if (size > max_bytes)
        return kw_fail(err, KW_ERROR_INPUT,
                       "its header of %" PRIu64 " bytes is past the limit of %zu; save the tensor in a file of its own",
                       size, max_bytes);
    char *room = kw_text_grow(header, size);
    if (!room)
        return kw_fail_memory(err);
    return kw_array_file_read(file, start, room, size, err);
}

kw_status kw_stored_add_axis(kw_stored *stored, int64_t extent, kw_error *err)
{
    if (stored->rank == KW_ARRAY_MAX_RANK)
        return kw_fail(err, KW_ERROR_INPUT, "the shape is past the limit of %d axes; reshape it to (rows, width)",
                       KW_ARRAY_MAX_RANK);
    stored->extents[stored->rank++] = extent;
    return KW_OK;
}

/* Succeeds only when the file really holds that many elements, so a header alone cannot cause a large allocation. */
static kw_status count_elements(const kw_stored *stored, size_t *count, kw_error *err)
{
    int64_t product = 1;
    bool empty = false;

    for (int axis = 0; axis < stored->rank; axis++) {
        int64_t extent = stored->extents[axis];
        if (extent > KW_ARRAY_MAX_COUNT / product)
            return kw_fail(err, KW_ERROR_INPUT, "the shape is past the limit of %d elements; save fewer rows",
                           KW_ARRAY_MAX_COUNT);
        if (extent == 0)
            empty = true;
        else
            product *= extent;
    }
    *count = empty ? 0 : (size_t)product;

    uint64_t needed_bytes = *count * (uint64_t)stored->element_bytes;
    if (needed_bytes != stored->size_bytes)
        return kw_fail(err, KW_ERROR_INPUT,
                       "%s: the shape and type need %" PRIu64 " bytes of data, but there are %" PRIu64
                       "; copy it again, or save the tensor in a file of its own",
                       needed_bytes > stored->size_bytes ? "truncated or damaged" : "longer than its header says",
                       needed_bytes, stored->size_bytes);
    return KW_OK;
}

static walk walk_start(const kw_stored *stored)
{
    walk start = {.rank = stored->rank};
    int64_t stride = 1;

    for (int axis = stored->rank - 1; axis >= 0; axis--) {
        int place = stored->fortran_order ? axis : stored->rank - 1 - axis;
        start.axes[place].extent = stored->extents[axis];
        start.axes[place].stride = stride;
        stride *= stored->extents[axis];
    }
    return start;
}

static void walk_advance(walk *at)
{
    for (int place = 0; place < at->rank; place++) {
        at->position += at->axes[place].stride;
        if (++at->axes[place].index < at->axes[place].extent)
            return;
        at->position -= at->axes[place].extent * at->axes[place].stride;
        at->axes[place].index = 0;
    }
}

static kw_status read_elements(const kw_stored *stored, const kw_array_file *file, int64_t *values, kw_error *err)
{
    unsigned char block[BLOCK_BYTES] = {0};
    uint64_t sign_bit = stored->is_signed ? UINT64_C(1) << (8 * stored->element_bytes - 1) : 0;
    walk at = walk_start(stored);

    for (uint64_t done = 0; done < stored->size_bytes; done += sizeof block) {
        size_t size = stored->size_bytes - done < sizeof block ? stored->size_bytes - done : sizeof block;
        KW_TRY(kw_array_file_read(file, stored->offset_bytes + done, block, size, err));
        for (size_t i = 0; i < size; i += (size_t)stored->element_bytes) {
            uint64_t bits = decode_unsigned(block + i, stored->element_bytes, stored->big_endian);
            if (!stored->is_signed && bits > INT64_MAX)
                return kw_fail(err, KW_ERROR_INPUT,
                               "the value %" PRIu64 " does not fit in int64; save signed integers, with -1 for padding",
                               bits);
            values[at.position] = (int64_t)((bits ^ sign_bit) - sign_bit); /* extends the sign */
            walk_advance(&at);
        }
    }
    return KW_OK;
}

kw_status kw_stored_load(const kw_stored *stored, const kw_array_file *file, kw_array *out, kw_error *err)
{
    kw_array array = {.rank = stored->rank};

    KW_TRY(count_elements(stored, &array.count, err));
    memcpy(array.extents, stored->extents, sizeof array.extents);
    array.values = malloc((array.count > 0 ? array.count : 1) * sizeof *array.values);
    if (!array.values)
        return kw_fail_memory(err);

    kw_status status = read_elements(stored, file, array.values, err);
    if (status == KW_OK)
        *out = array;
    else
        free(array.values);
    return status;
}
