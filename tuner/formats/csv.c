#include "tuner/formats/csv.h"

#include <ctype.h>
#include <iconv.h>
#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define STRAY_NO_BREAK_SPACE '\xA0' /* as a spreadsheet puts it between a number's thousands */

static int count_lines(const char *text)
{
    int count = 1;

    for (; *text; text++)
        count += *text == '\n';
    return count;
}

/* With no byte-order mark, UTF-16 shows by the zero beside its first letter. */
static const char *encoding_of(const kw_text *saved)
{
    const unsigned char *bytes = (const unsigned char *)saved->data;

    if (saved->size >= 2 && ((bytes[0] == 0xFF && bytes[1] == 0xFE) || (bytes[0] && !bytes[1])))
        return "UTF-16LE";
    if (saved->size >= 2 && ((bytes[0] == 0xFE && bytes[1] == 0xFF) || (!bytes[0] && bytes[1])))
        return "UTF-16BE";
    return "UTF-8";
}

/* Stray bytes are replaced and not dropped, or a range typed with a code page's dash, 1-256, would read as 1256. */
static kw_status decode(const kw_text *saved, const char *path, kw_text *out, kw_error *err)
{
    const char *encoding = encoding_of(saved);
    size_t unread = saved->size, room = strlen(KW_CSV_NOT_TEXT) * saved->size;
    char *from = saved->data, *to = kw_text_grow(out, room);

    if (!to)
        return kw_fail_memory(err);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (converter == (iconv_t)-1)
        return kw_fail(err, KW_ERROR_INPUT, "cannot read %s as %s; save it as UTF-8", path, encoding);
    while (unread > 0 && iconv(converter, &from, &unread, &to, &room) == (size_t)-1 && strcmp(encoding, "UTF-8") == 0) {
        const char *stand_in = *from++ == STRAY_NO_BREAK_SPACE ? " " : KW_CSV_NOT_TEXT;
        to = stpcpy(to, stand_in);
        room -= strlen(stand_in);
        unread--;
    }
    iconv_close(converter);
    *to = '\0';
    out->size -= room;
    if (unread > 0)
        return kw_fail(err, KW_ERROR_INPUT, "%s:%d: cannot read it as %s; save it as UTF-8", path,
                       count_lines(out->data), encoding);
    if (strlen(out->data) < out->size)
        return kw_fail(err, KW_ERROR_INPUT, "%s:%d: byte 0x00 is not text; save a spreadsheet as CSV", path,
                       count_lines(out->data));
    return KW_OK;
}

static void make_plain(kw_text *text)
{
    static const char *const plain[][2] = {
        {"\r\r\n", "\n"}, {"\r\n", "\n"},  {"\r", "\n"},    {BYTE_ORDER_MARK, ""}, {"\x1A", ""},
        {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "}, {"\u2009", " "},
    };
    size_t size = 0;

    for (const char *at = text->data; *at;) {
        size_t i = 0;
        while (i < KW_COUNT(plain) && (*at != *plain[i][0] || strncmp(at, plain[i][0], strlen(plain[i][0])) != 0))
            i++;
        const char *kept = i < KW_COUNT(plain) ? plain[i][1] : at;
        at += i < KW_COUNT(plain) ? strlen(plain[i][0]) : 1;
        if (*kept)
            text->data[size++] = *kept;
    }
    text->size = size;
    text->data[size] = '\0';
}

kw_status kw_csv_load(const char *path, size_t max_bytes, kw_text *text, kw_error *err)
{
    kw_text saved = {0};

    kw_status status = kw_text_read_file(&saved, path, max_bytes, err);
    if (status == KW_OK && (status = decode(&saved, path, text, err)) == KW_OK)
        make_plain(text);
    kw_text_free(&saved);
    return status;
}

static bool is_space(const kw_csv *csv, char c)
{
    return c == ' ' || (c == '\t' && csv->separator != '\t');
}

/* A spreadsheet's #N/A, #DIV/0! or #### is a bad cell, and must not hide its row. */
static bool starts_comment(const kw_csv *csv, const char *at)
{
    if (*at != '#')
        return false;
    size_t hashes = strspn(at, "#"), word = isupper((unsigned char)at[1]) ? strspn(at + 1, CAPITALS "/0_") : 0;
    char after = at[hashes + word];
    bool ends_cell = after == csv->separator && after != ' ' && (word > 0 || hashes > 2);
    return !(ends_cell || (word > 0 && (after == '!' || after == '?')) || strncmp(at, "#N/A", 4) == 0);
}

/* Skips spaces and any comment, and says whether there were any. */
static bool skip_spaces(kw_csv *csv, bool at_line_start)
{
    const char *start = csv->next;

    while (is_space(csv, *csv->next))
        csv->next++;
    if ((at_line_start || csv->next > start) && starts_comment(csv, csv->next))
        csv->next += strcspn(csv->next, "\n");
    return csv->next > start;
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
    csv->next = from + 1;
    return to;
}

/* Returns the end of the unquoted cell at csv->next, and moves there. */
static char *pass_plain(kw_csv *csv)
{
    char *end = csv->next;

    for (char *at = end; *at && *at != '\n' && *at != '"' && *at != csv->separator; at++) {
        if (!is_space(csv, *at))
            end = at + 1;
        else if (csv->separator == ' ' || starts_comment(csv, at + 1))
            break;
    }
    return csv->next = end;
}

static kw_status read_cell(kw_csv *csv, int column, char **cell, bool *is_last, kw_error *err)
{
    skip_spaces(csv, false);
    *cell = csv->next;
    char *end = **cell == '"' ? unquote(csv) : pass_plain(csv);
    if (!end)
        return kw_csv_fail(csv, err, "a quoted cell is never closed (column %d)", column);

    bool spaced = skip_spaces(csv, false);
    char stop = *csv->next;
    *is_last = stop == '\n' || stop == '\0';
    if (!*is_last && (csv->separator == ' ' ? !spaced : stop != csv->separator))
        return kw_csv_fail(
            csv, err, "a cell is only partly quoted (column %d); quote all of it, and double its own quotes", column);
    *end = '\0';
    csv->next += stop == '\n' || stop == csv->separator;
    csv->next_line += stop == '\n';
    return KW_OK;
}

kw_status kw_csv_read(kw_csv *csv, char **cells, int room, int *count, kw_error *err)
{
    *count = 0;
    for (skip_spaces(csv, true); *csv->next == '\n'; skip_spaces(csv, true)) {
        csv->next++;
        csv->next_line++;
    }
    if (*csv->next == '\0')
        return KW_OK;

    csv->line = csv->next_line;
    for (bool is_last = false; !is_last; ++*count) {
        char *cell;
        KW_TRY(read_cell(csv, *count + 1, &cell, &is_last, err));
        if (*count < room)
            cells[*count] = cell;
    }
    return KW_OK;
}
