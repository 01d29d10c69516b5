#include "tuner/formats/columns.h"

#include <stdarg.h>
#include <string.h>

enum {
    MAX_COLUMNS = 64
};

json_t *kw_columns_add_row(json_t *table)
{
    json_t *row = json_array();
    return json_array_append_new(table, row) == 0 ? row : NULL;
}

void kw_columns_add(json_t *row, const char *format, ...)
{
    char cell[4096];
    va_list args;

    va_start(args, format);
    vsnprintf(cell, sizeof cell, format, args);
    va_end(args);
    json_array_append_new(row, kw_json_text(cell));
}

void kw_columns_add_value(json_t *row, const json_t *value)
{
    kw_text text = {0};

    if (json_is_object(value))
        kw_json_append_pairs(&text, value);
    else if (value)
        kw_json_append_plain(&text, value);
    json_array_append_new(row, kw_json_text(kw_text_string(&text)));
    kw_text_free(&text);
}

static const char *cell_at(const json_t *row, size_t column)
{
    const char *cell = json_string_value(json_array_get(row, column));
    return cell ? cell : "";
}

static int width_of(const char *cell)
{
    int width = 0;

    for (; *cell; cell++)
        width += (*cell & 0xC0) != 0x80;
    return width;
}

static void format_row(const json_t *row, const int *widths, const bool *has_words, kw_text *out)
{
    size_t start = out->size;

    for (size_t column = 0; column < json_array_size(row) && column < MAX_COLUMNS; column++) {
        const char *cell = cell_at(row, column);
        int padding = widths[column] - width_of(cell);
        kw_text_printf(out, "%s%*s%s%*s", column ? "  " : "", has_words[column] ? 0 : padding, "", cell,
                       has_words[column] ? padding : 0, "");
    }
    for (size_t i = start; i < out->size; i++)
        if ((unsigned char)out->data[i] < ' ')
            out->data[i] = ' ';
    while (out->size > start && out->data[out->size - 1] == ' ')
        out->size--;
    kw_text_append(out, "\n", 1);
}

void kw_columns_format(const json_t *table, kw_text *out)
{
    int widths[MAX_COLUMNS] = {0};
    bool has_words[MAX_COLUMNS] = {false};
    const json_t *row;
    size_t i;

    json_array_foreach (table, i, row) {
        for (size_t column = 0; column < json_array_size(row) && column < MAX_COLUMNS; column++) {
            const char *cell = cell_at(row, column);
            if (width_of(cell) > widths[column])
                widths[column] = width_of(cell);
            has_words[column] |= i > 0 && cell[strspn(cell, "0123456789.+-%")];
        }
    }
    json_array_foreach (table, i, row)
        format_row(row, widths, has_words, out);
}
