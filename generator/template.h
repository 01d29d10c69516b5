/*
 * The template expander. A template is translated into a Lua chunk with the same line numbers; running the chunk hands
 * each line of text to an emitter, which inlines headers and keeps the compiler's idea of file and line right.
 */
#ifndef KW_GENERATOR_TEMPLATE_H
#define KW_GENERATOR_TEMPLATE_H

#include "generator/macros.h"
#include "generator/sources.h"

enum {
    KW_MAX_EMITTED_BYTES = 8 << 20
};

/* The chunk takes (s, v, c, emit, globals), and calls emit(line number, piece, ...) for each line of text. */
kw_status kw_template_translate(const kw_source *file, kw_text *chunk, kw_error *err);

/* Starts with its first four members set, and the rest zero. */
typedef struct kw_emitter {
    const kw_sources *sources;
    kw_text *out;
    kw_macros macros;
    const char *folder;    /* put before the names of the script's files, for line information; or NULL */
    const kw_source *file; /* where the compiler believes that the next line comes from */
    int line;
    bool continued;  /* the last line ended with a backslash, so no directive may follow it */
    char closer[20]; /* what ends the block comment or raw string that the last line ended in; or "" */
    int conditionals;
    size_t work_bytes;            /* of every line seen, emitted or not */
    bool open[KW_MAX_SOURCES];    /* being inlined now */
    bool guarded[KW_MAX_SOURCES]; /* has #pragma once, and was inlined inside an #if that may not be taken */
    bool done[KW_MAX_SOURCES];    /* has #pragma once, and was inlined outside any #if */
} kw_emitter;

/* `text` has no closing newline. If a value brought newlines along, all its lines count as `line`. */
kw_status kw_emitter_line(kw_emitter *emitter, const kw_source *file, int line, const char *text, kw_error *err);

#endif
