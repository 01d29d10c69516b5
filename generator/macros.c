#include "generator/macros.h"

#include "generator/directive.h"

#include <string.h>

int kw_macros_find(const json_t *definitions, const char *at)
{
    size_t length = kw_identifier_length(at);

    for (size_t i = 0; i < json_array_size(definitions) && i < KW_MAX_MACROS; i++) {
        const char *definition = json_string_value(json_array_get(definitions, i));
        if (kw_identifier_length(definition) == length && memcmp(definition, at, length) == 0)
            return (int)i;
    }
    return -1;
}

/* The macro that a line such as "#define NAME" names, or -1. */
static int named_by(const kw_macros *macros, const char *line, const char *word)
{
    const char *name = kw_directive(line, word);
    return name ? kw_macros_find(macros->definitions, name) : -1;
}

static const char *definition_of(const kw_macros *macros, int number)
{
    return json_string_value(json_array_get(macros->definitions, (size_t)number));
}

static void append_directive(const kw_macros *macros, const char *word, int number, kw_text *out)
{
    const char *definition = definition_of(macros, number);
    kw_text_printf(out, "#%s %.*s\n", word, (int)kw_identifier_length(definition), definition);
}

/* NVRTC ignores #pragma push_macro, so the definition is written again. */
static void restore(const kw_macros *macros, int number, kw_text *out)
{
    append_directive(macros, "undef", number, out);
    kw_text_printf(out, "#define %s\n", definition_of(macros, number));
}

static bool includes_cudas_header(const kw_sources *sources, const char *line)
{
    const char *rest = kw_directive(line, "include");
    char name[PATH_MAX], path[PATH_MAX];

    return rest && kw_directive_name(rest, name) && !kw_headers_find(sources->headers, name, path);
}

/* A source may define T or BLOCK_THREADS after headers that use those names themselves. */
static void hide_later_macros(kw_macros *macros, const char *text, kw_text *out)
{
    for (const char *line = text; *line; line += *line == '\n') {
        int number = named_by(macros, line, "define");
        if (number >= 0 && macros->states[number] == KW_MACRO_UNSEEN) {
            append_directive(macros, "undef", number, out);
            macros->states[number] = KW_MACRO_HIDDEN;
        }
        line += strcspn(line, "\n");
    }
}

static void open_default(kw_macros *macros, int number, kw_text *out)
{
    if (macros->states[number] == KW_MACRO_UNDEFINED)
        restore(macros, number, out);
    else
        macros->states[number] = KW_MACRO_DEFINED;
    append_directive(macros, "ifndef", number, out);
    macros->in_default = true;
}

void kw_macros_open(kw_macros *macros, const kw_sources *sources, const char *line, kw_text *out)
{
    if (json_array_size(macros->definitions) == 0)
        return;
    int defined = named_by(macros, line, "define"), undefined = named_by(macros, line, "undef");
    if (defined >= 0)
        open_default(macros, defined, out);
    else if (undefined >= 0)
        macros->states[undefined] = KW_MACRO_UNDEFINED;
    else if (includes_cudas_header(sources, line))
        for (const kw_source *file = sources->files; file < sources->files + sources->count; file++)
            hide_later_macros(macros, file->text.data, out);
}

void kw_macros_close(kw_macros *macros, kw_text *out)
{
    if (macros->in_default)
        kw_text_printf(out, "#endif\n");
    macros->in_default = false;
    for (int number = 0; number < KW_MAX_MACROS && definition_of(macros, number); number++) {
        if (macros->states[number] == KW_MACRO_HIDDEN) {
            restore(macros, number, out);
            macros->states[number] = KW_MACRO_UNSEEN;
        }
    }
}
