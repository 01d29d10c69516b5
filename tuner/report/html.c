#include "tuner/report/html.h"

#include <stdarg.h>
#include <string.h>

static void escape(FILE *file, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (strchr("&<>\"'", *at))
            fprintf(file, "&#%d;", *at);
        else
            putc(*at < ' ' && *at != '\n' ? ' ' : *at, file);
    }
}

void kw_html(FILE *file, const char *markup, ...)
{
    va_list args;

    va_start(args, markup);
    for (; *markup; markup++) {
        if (*markup == '%')
            escape(file, va_arg(args, const char *));
        else
            putc(*markup, file);
    }
    va_end(args);
}

static void write_plain(FILE *file, const json_t *value)
{
    kw_text text = {0};

    if (value)
        kw_json_append_plain(&text, value);
    escape(file, kw_text_string(&text));
    kw_text_free(&text);
}

void kw_html_value(FILE *file, const json_t *value)
{
    const char *name, *separator = "";
    json_t *member;

    if (!json_is_object(value))
        write_plain(file, value);
    json_object_foreach ((json_t *)value, name, member) {
        kw_html(file, *separator ? "%<wbr>%=" : "%%=", separator, name);
        write_plain(file, member);
        separator = ",";
    }
}
