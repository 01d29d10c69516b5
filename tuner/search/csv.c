#include "tuner/search/csv.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define SPACES " \t\r"

/* The length of the UTF-8 character here, or 0 for a zero byte or a malformed one. */
static int character_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};

    if (*at < 0x80)
        return *at != 0;
    int length = *at >= 0xF8 ? 0 : *at >= 0xF0 ? 4 : *at >= 0xE0 ? 3 : *at >= 0xC0 ? 2 : 0;
    uint32_t code = *at & 0x7F >> length;
    for (int i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3F);
    }
    return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF) ? 0 : length;
}

kw_status kw_csv_start(kw_csv *csv, const char *path, char *text, size_t size, kw_error *err)
{
    *csv = (kw_csv){.path = path, .next = text, .next_line = 1, .line = 1};
    for (size_t at = 0; at < size;) {
        int length = character_length((const unsigned char *)text + at);
        if (length == 0)
            return kw_csv_fail(csv, err, "byte 0x%02X is not text; save the file as UTF-8", (unsigned char)text[at]);
        csv->line += text[at] == '\n';
        at += length;
    }
    csv->line = 1;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        csv->next += strlen(BYTE_ORDER_MARK);
    return KW_OK;
}

/* Moves the content of the quoted cell at csv->next to its start. Returns the content's end, or NULL if it has none. */
static char *unquote(kw_csv *csv)
{
    char *to = csv->next, *from = to + 1;

    for (; from[0] != '"' || from[1] == '"'; from++) {
        if (*from == '\0')
            return NULL;
        csv->next_line += *from == '\n';
        from += *from == '"';
        *to++ = *from;
    }
    csv->next = from + 1 + strspn(from + 1, SPACES);
    return to;
}

static kw_status read_cell(kw_csv *csv, char **cell, bool *is_last, kw_error *err)
{
    char *end;

    *cell = csv->next += strspn(csv->next, SPACES);
    if (**cell == '"') {
        if (!(end = unquote(csv)))
            return kw_csv_fail(csv, err, "%s", "a quoted cell is never closed");
    } else {
        end = csv->next += strcspn(csv->next, ",\n\"");
        while (end > *cell && strchr(SPACES, end[-1]))
            end--;
    }

    char separator = *csv->next;
    if (separator != ',' && separator != '\n' && separator != '\0')
        return kw_csv_fail(csv, err, "%s", "a cell is only partly quoted; quote all of it, and double its own quotes");
    *end = '\0';
    *is_last = separator != ',';
    csv->next += separator != '\0';
    csv->next_line += separator == '\n';
    return KW_OK;
}

kw_status kw_csv_read(kw_csv *csv, char **cells, int room, int *count, kw_error *err)
{
    *count = 0;
    for (; *csv->next != '\0' && strchr(SPACES "\n", *csv->next); csv->next++)
        csv->next_line += *csv->next == '\n';
    if (*csv->next == '\0')
        return KW_OK;

    csv->line = csv->next_line;
    for (bool is_last = false; !is_last; ++*count) {
        char *cell;
        KW_TRY(read_cell(csv, &cell, &is_last, err));
        if (*count < room)
            cells[*count] = cell;
    }
    return KW_OK;
}
