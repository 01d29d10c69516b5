/*
 * NVRTC cannot read a file that starts with a byte-order mark. When it has met one in an include folder, it is handed
 * copies of the script's headers in place of the files.
 */
#ifndef KW_GENERATOR_HEADER_COPIES_H
#define KW_GENERATOR_HEADER_COPIES_H

#include "generator/headers.h"

#include <jansson.h>

#define KW_BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Adds a text to the object `copies` under each name by which the compiler may ask for a header. */
kw_status kw_header_copies_add(const kw_headers *headers, json_t *copies, kw_error *err);

#endif
