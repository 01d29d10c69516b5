#include "generator/template.h"

#include <string.h>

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

    kw_text_printf(chunk, "local s, v, c, __emit = ...; ");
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

static bool ends_in_comment(const char *at, bool in_comment)
{
    for (bool quoted = false; *at; at++) {
        if (in_comment) {
            if (at[0] == '*' && at[1] == '/')
                in_comment = false, at++;
        } else if (at[0] == '\\' && at[1]) {
            at++;
        } else if (at[0] == '"') {
            quoted = !quoted;
        } else if (!quoted && at[0] == '/' && at[1] == '/') {
            break;
        } else if (!quoted && at[0] == '/' && at[1] == '*') {
            in_comment = true, at++;
        }
    }
    return in_comment;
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

static kw_status emit_file(kw_emitter *emitter, const kw_source *file, kw_error *err)
{
    kw_status status = KW_OK;
    kw_text text = {0};
    const char *at = file->text.data;

    for (int line = 1; status == KW_OK && *at; line++) {
        size_t size = strcspn(at, "\n");
        text.size = 0;
        kw_text_append(&text, at, size);
        status = text.failed ? kw_fail_memory(err) : kw_emitter_line(emitter, file, line, text.data, err);
        at += size + (at[size] == '\n');
    }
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
    kw_status status = emit_file(emitter, header, err);
    emitter->open[id] = false;
    if (guarded)
        kw_text_printf(emitter->out, "#endif\n");
    emitter->file = NULL;
    return status;
}

kw_status kw_emitter_line(kw_emitter *emitter, const kw_source *file, int line, const char *text, kw_error *err)
{
    bool is_code = !emitter->continued && !emitter->in_comment;
    const kw_source *header = is_code ? kw_sources_included(emitter->sources, file, text) : NULL;
    size_t size = strlen(text);

    emitter->work_bytes += size + 1;
    if (emitter->out->size + size > KW_MAX_EMITTED_BYTES || emitter->work_bytes > KW_MAX_EMITTED_BYTES)
        return kw_fail(err, KW_ERROR_SCRIPT, "%s:%d: the generated source is larger than the limit of %d bytes",
                       file->name, line, KW_MAX_EMITTED_BYTES);
    if (header)
        return emit_header(emitter, header, err);
    if (is_code && is_pragma_once(text))
        return KW_OK;

    if (is_code && (file != emitter->file || line != emitter->line)) {
        kw_text_printf(emitter->out, "#line %d ", line);
        append_quoted(emitter->out, file->name, strlen(file->name), false);
        kw_text_append(emitter->out, "\n", 1);
        emitter->file = file;
        emitter->line = line;
    }
    kw_text_append(emitter->out, text, size);
    kw_text_append(emitter->out, "\n", 1);
    emitter->line++;
    emitter->continued = size > 0 && text[size - 1] == '\\';
    emitter->in_comment = ends_in_comment(text, emitter->in_comment);

    bool ends_branch = is_code && (kw_directive(text, "else") || kw_directive(text, "elif") || kw_directive(text, "endif"));
    if (is_code && (kw_directive(text, "if") || kw_directive(text, "ifdef") || kw_directive(text, "ifndef")))
        emitter->conditionals++;
    else if (ends_branch && kw_directive(text, "endif"))
        emitter->conditionals--;
    /* The compiler skips a #line in a branch that it does not take, and counts the lines that a value brought along. */
    if (ends_branch || memchr(text, '\n', size))
        emitter->file = NULL;
    return kw_text_status(emitter->out, err);
}
