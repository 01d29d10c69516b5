/* A tensor as it lies in a file. Each format turns its header into a kw_stored, and one loader serves them all.
 * Messages here leave out the file's name: kw_array_read puts it in front. */
#ifndef KW_TUNER_FORMATS_STORED_H
#define KW_TUNER_FORMATS_STORED_H

#include "core/text.h"
#include "tuner/formats/array.h"

#include <stdbool.h>

typedef struct kw_array_file {
    int descriptor;
    uint64_t size_bytes;
} kw_array_file;

typedef struct kw_stored {
    int rank;
    int64_t extents[KW_ARRAY_MAX_RANK];
    int element_bytes; /* 1, 2, 4 or 8 */
    bool is_signed;
    bool big_endian;
    bool fortran_order;
    uint64_t offset_bytes; /* offset_bytes + size_bytes is never past the end of the file */
    uint64_t size_bytes;   /* what the file sets aside, which the shape has yet to be checked against */
} kw_stored;

typedef struct kw_printable {
    char text[256];
} kw_printable;

/* Both take a zeroed *out. `name` is NULL when the user gave none. */
kw_status kw_npy_locate(const kw_array_file *file, const char *name, kw_stored *out, kw_error *err);
kw_status kw_safetensors_locate(const kw_array_file *file, const char *name, kw_stored *out, kw_error *err);

kw_status kw_array_file_read(const kw_array_file *file, uint64_t offset_bytes, void *bytes, size_t size, kw_error *err);
/* Appends the header that follows a little-endian length field. The length is checked before anything is allocated. */
kw_status kw_array_file_read_header(const kw_array_file *file, uint64_t field_offset_bytes, int field_bytes,
                                    size_t max_bytes, kw_text *header, kw_error *err);

kw_status kw_stored_add_axis(kw_stored *stored, int64_t extent, kw_error *err);
/* Leaves *out alone on failure. */
kw_status kw_stored_load(const kw_stored *stored, const kw_array_file *file, kw_array *out, kw_error *err);

/* Bytes made safe for a terminal: anything but printable ASCII becomes \xNN, and what does not fit becomes "...". */
kw_printable kw_printable_make(const char *bytes, size_t size);

#endif
