/* CUDA's own headers, for one NVRTC. NVIDIA's Python packages hold them in parts, of which any may be missing. */
#ifndef KW_GENERATOR_TOOLKIT_HEADERS_H
#define KW_GENERATOR_TOOLKIT_HEADERS_H

#include "core/text.h"

typedef struct kw_toolkit_headers {
    kw_text folders; /* in the order of search, each followed by a zero byte */
    kw_text missing; /* the Python packages that would supply the rest, each after a space */
} kw_toolkit_headers;

/* `libraries` are the folders where an NVRTC is or might be, its own first, each followed by a zero byte. */
kw_toolkit_headers kw_toolkit_headers_find(int major, int minor, const kw_text *libraries);

#endif
