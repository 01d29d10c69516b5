#include "tuner/formats/csv.h"

#include <ctype.h>
#include <iconv.h>
#include <stdint.h>
#include <string.h>

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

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

static bool is_utf8(const kw_text *text)
{
    int length = 1;

    for (size_t at = 0; at < text->size && length > 0; at += length)
        length = character_length((const unsigned char *)text->data + at);
    return length > 0;
}

/* With no byte-order mark, UTF-16 shows by the zero beside its first letter. Only ASCII matters in a code page. */
static const char *guess_encoding(const kw_text *text)
{
    const unsigned char *bytes = (const unsigned char *)text->data;

    if (text->size >= 2 && ((bytes[0] == 0xFF && bytes[1] == 0xFE) || (bytes[0] && !bytes[1])))
        return "UTF-16LE";
    if (text->size >= 2 && ((bytes[0] == 0xFE && bytes[1] == 0xFF) || (!bytes[0] && bytes[1])))
        return "UTF-16BE";
    return is_utf8(text) ? NULL : "ISO-8859-1";
}

static kw_status decode(kw_text *text, const char *encoding, const char *path, kw_error *err)
{
    size_t unread = text->size, room = 2 * text->size;
    kw_text decoded = {0};
    char *from = text->data, *to = kw_text_grow(&decoded, room);

    if (!to)
        return kw_fail_memory(err);
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool opened = converter != (iconv_t)-1,
         whole = opened && iconv(converter, &from, &unread, &to, &room) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    decoded.size -= room;
    decoded.data[decoded.size] = '\0';
    kw_text_free(text);
    *text = decoded;
    return whole ? KW_OK : kw_fail(err, KW_ERROR_INPUT, "cannot read %s as %s; save it as UTF-8", path, encoding);
}

kw_status kw_csv_normalize(kw_text *text, const char *path, kw_error *err)
{
    static const char *const plain[][2] = {
        {"\r\r\n", "\n"}, {"\r\n", "\n"},  {"\r", "\n"},    {BYTE_ORDER_MARK, ""}, {"\x1A", ""},
        {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "}, {"\u2009", " "},
    };
    size_t size = 0;

    if (!kw_text_grow(text, 0)) /* an empty file has no buffer yet */
        return kw_fail_memory(err);
    const char *encoding = guess_encoding(text);
    if (encoding)
        KW_TRY(decode(text, encoding, path, err));
    if (memchr(text->data, '\0', text->size))
        return kw_fail(err, KW_ERROR_INPUT, "%s is not text; save a spreadsheet as CSV", path);
    for (const char *at = text->data; *at;) {
        size_t i = 0;
        while (i < KW_COUNT(plain) && (*at != *plain[i][0] || strncmp(at, plain[i][0], strlen(plain[i][0])) != 0))
            i++;
        const char *kept = i < KW_COUNT(plain) ? plain[i][1] : at;
        at += i < KW_COUNT(plain) ? strlen(plain[i][0]) : 1;
        if (*kept)
            text->data[size++] = *kept;
    }
    text->data[text->size = size] = '\0';
    return KW_OK;
}

kw_status kw_csv_start(kw_csv *csv, const char *path, char *text, size_t size, kw_error *err)
{
    *csv = (kw_csv){.path = path, .next = text, .next_line = 1, .line = 1, .separator = ','};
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

static bool is_space(const kw_csv *csv, char c)
{
    return c == ' ' || c == '\r' || (c == '\t' && csv->separator != '\t');
}

/* A spreadsheet's #N/A, #DIV/0! or #### is a bad cell, and must not hide its row. */
static bool starts_comment(const kw_csv *csv, const char *at)
{
    if (!csv->comments || *at != '#')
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
