#include "generator/template.h"

#include "generator/directive.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_RAW_DELIMITER = 16 /* C++'s own limit */
};

/* Lua reads escapes in decimal, and the C preprocessor in octal. */
static void append_quoted(kw_text *out, const char *text, size_t size, bool decimal_escapes)
{
    kw_text_append(out, "\"", 1);
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte < ' ' || byte == '"' || byte == '\\')
            kw_text_printf(out, decimal_escapes ? "\\%03u" : "\\%03o", byte);
        else
            kw_text_append(out, &byte, 1);
    }
    kw_text_append(out, "\"", 1);
}

/* The brace that closes an expression, passing over nested braces and Lua's quoted strings; or NULL. */
static const char *closing_brace(const char *at, const char *end)
{
    char quote = 0;

    for (int depth = 0; at < end; at++) {
        if (quote && *at == '\\' && at + 1 < end)
            at++;
        else if (quote)
            quote = *at == quote ? 0 : quote;
        else if (*at == '"' || *at == '\'')
            quote = *at;
        else if (*at == '{')
            depth++;
        else if (*at == '}' && depth-- == 0)
            return at;
    }
    return NULL;
}

static kw_status translate_text(const kw_source *file, int line, const char *at, const char *end, kw_text *chunk,
                                kw_error *err)
{
    kw_text_printf(chunk, "__emit(%d, ", line);
    for (const char *open; (open = memmem(at, (size_t)(end - at), "${", 2));) {
        const char *close = closing_brace(open + 2, end);
        if (!close)
            return kw_fail(err, KW_ERROR_SCRIPT, "%s:%d: ${ has no closing brace on its line", file->name, line);
        append_quoted(chunk, at, (size_t)(open - at), true);
        kw_text_printf(chunk, ", (%.*s), ", (int)(close - open - 2), open + 2);
        at = close + 1;
    }
    append_quoted(chunk, at, (size_t)(end - at), true);
    kw_text_append(chunk, ");", 2);
    return KW_OK;
}

kw_status kw_template_translate(const kw_source *file, kw_text *chunk, kw_error *err)
{
    const char *at = kw_text_string(&file->text);

    kw_text_printf(chunk, "local s, v, c, __emit, _ENV = ...; ");
    for (int line = 1; *at; line++) {
        const char *end = at + strcspn(at, "\n"), *first = at + strspn(at, " \t");
        if (line > 1)
            kw_text_append(chunk, "\n", 1);
        if (strncmp(first, "//%", 3) == 0)
            kw_text_append(chunk, first + 3, (size_t)(end - first - 3));
        else
            KW_TRY(translate_text(file, line, at, end, chunk, err));
        at = end + (*end == '\n');
    }
    return kw_text_status(chunk, err);
}

/* Follows block comments and raw strings through one line: inside them, a directive is only text. */
static void follow_closer(kw_emitter *emitter, const char *at)
{
    char *closer = emitter->closer;

    for (bool quoted = false; *at;) {
        if (*closer) {
            if (!(at = strstr(at, closer)))
                return;
            at += strlen(closer);
            *closer = '\0';
        } else if (at[0] == '\\' && at[1]) {
            at += 2;
        } else if (quoted) {
            quoted = *at++ != '"';
        } else if (strncmp(at, "'\"'", 3) == 0) {
            at += 3;
        } else if (strncmp(at, "//", 2) == 0) {
            return;
        } else if (strncmp(at, "/*", 2) == 0) {
            memcpy(closer, "*/", sizeof "*/");
            at += 2;
        } else {
            size_t length = strncmp(at, "R\"", 2) == 0 ? strcspn(at + 2, "() \\\"") : SIZE_MAX;
            if (length <= MAX_RAW_DELIMITER && at[2 + length] == '(') {
                snprintf(closer, sizeof emitter->closer, ")%.*s\"", (int)length, at + 2);
                at += 2 + length;
            }
            quoted = *at++ == '"';
        }
    }
}

static bool is_pragma_once(const char *line)
{
    const char *rest = kw_directive(line, "pragma");
    return rest && strncmp(rest, "once", 4) == 0;
}

static bool has_pragma_once(const kw_source *file)
{
    for (const char *line = file->text.data; *line; line += *line == '\n') {
        if (is_pragma_once(line))
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

static kw_status emit_line(kw_emitter *emitter, const kw_source *file, int line, const char *text, kw_error *err);

/* The number goes up by `step` from one line to the next. */
static kw_status emit_lines(kw_emitter *emitter, const kw_source *file, int line, int step, const char *at,
                            kw_error *err)
{
    kw_status status;
    kw_text text = {0};

    do {
        size_t size = strcspn(at, "\n");
        text.size = 0;
        kw_text_append(&text, at, size);
        status = text.failed ? kw_fail_memory(err) : emit_line(emitter, file, line, text.data, err);
        at += size + (at[size] == '\n');
        line += step;
    } while (status == KW_OK && *at);
    kw_text_free(&text);
    return status;
}

static kw_status emit_header(kw_emitter *emitter, const kw_source *header, kw_error *err)
{
    int id = (int)(header - emitter->sources->files);

    if (emitter->done[id] || emitter->open[id])
        return KW_OK;
    bool once = has_pragma_once(header);
    bool guarded = emitter->guarded[id] |= once && emitter->conditionals > 0;
    if (guarded) {
        kw_text_printf(emitter->out, "#ifndef KW_ONCE_%d\n#define KW_ONCE_%d\n", id, id);
        emitter->file = NULL;
    }
    emitter->done[id] = once && emitter->conditionals == 0;
    emitter->open[id] = true;
    kw_status status = emit_lines(emitter, header, 1, 1, header->text.data, err);
    emitter->open[id] = false;
    if (guarded)
        kw_text_printf(emitter->out, "#endif\n");
    emitter->file = NULL;
    return status;
}

static void follow_conditionals(kw_emitter *emitter, const char *text)
{
    if (kw_directive(text, "if") || kw_directive(text, "ifdef") || kw_directive(text, "ifndef"))
        emitter->conditionals++;
    else if (kw_directive(text, "endif"))
        emitter->conditionals--;
    /* The compiler skips a #line in a branch that it does not take. */
    if (kw_directive(text, "else") || kw_directive(text, "elif") || kw_directive(text, "endif"))
        emitter->file = NULL;
}

static void emit_place(kw_emitter *emitter, const kw_source *file, int line)
{
    bool is_in_folder = emitter->folder && !file->built_in && file->name[0] != '/';
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%s%s%s", is_in_folder ? emitter->folder : "", is_in_folder ? "/" : "", file->name);
    kw_text_printf(emitter->out, "#line %d ", line);
    append_quoted(emitter->out, path, strlen(path), false);
    kw_text_append(emitter->out, "\n", 1);
    emitter->file = file;
    emitter->line = line;
}

static void open_macro_guard(kw_emitter *emitter, const char *text)
{
    size_t before = emitter->out->size;

    kw_macros_open(&emitter->macros, emitter->sources, text, emitter->out);
    if (emitter->out->size > before)
        emitter->file = NULL;
}

static void close_macro_guard(kw_emitter *emitter)
{
    size_t before = emitter->out->size;

    if (!emitter->continued && !emitter->closer[0])
        kw_macros_close(&emitter->macros, emitter->out);
    if (emitter->out->size > before)
        emitter->file = NULL;
}

static kw_status emit_line(kw_emitter *emitter, const kw_source *file, int line, const char *text, kw_error *err)
{
    bool is_code = !emitter->continued && !emitter->closer[0];
    const kw_source *header = is_code ? kw_sources_included(emitter->sources, file, text) : NULL;
    size_t size = strlen(text);

    emitter->work_bytes += size + 1;
    if (emitter->out->size + size > KW_MAX_EMITTED_BYTES || emitter->work_bytes > KW_MAX_EMITTED_BYTES)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s:%d: the generated source is larger than the limit of %d bytes",
                       file->name, line, KW_MAX_EMITTED_BYTES);
    if (header || (is_code && is_pragma_once(text))) {
        if (header)
            KW_TRY(emit_header(emitter, header, err));
        /* The directive is dropped, but a comment after it may run on into the next line. */
        const char *comment = strstr(text, "/*"), *remark = strstr(text, "//");
        return comment && !(remark && remark < comment) ? emit_line(emitter, file, line, comment, err) : KW_OK;
    }

    if (is_code)
        open_macro_guard(emitter, text);
    if (is_code && (!emitter->file || file != emitter->file || line != emitter->line))
        emit_place(emitter, file, line);
    kw_text_append(emitter->out, text, size);
    kw_text_append(emitter->out, "\n", 1);
    emitter->line++;
    emitter->continued = size > 0 && text[size - 1] == '\\';
    follow_closer(emitter, text);
    close_macro_guard(emitter);
    if (is_code)
        follow_conditionals(emitter, text);
    return kw_text_status(emitter->out, err);
}

kw_status kw_emitter_line(kw_emitter *emitter, const kw_source *file, int line, const char *text, kw_error *err)
{
    emitter->open[file - emitter->sources->files] = true;
    return emit_lines(emitter, file, line, 0, text, err);
}
