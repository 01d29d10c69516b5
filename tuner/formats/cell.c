#include "tuner/formats/cell.h"

#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"

/* Moves *at past groups of three digits that each follow the same mark, and adds them to `digits`. Returns the mark. */
static char read_groups(const char **at, char *digits)
{
    size_t size = strlen(digits);
    char mark = **at;

    if (size > 3 || *digits == '0' || !mark || !strchr(",. '_", mark))
        return '\0';
    for (; **at == mark && strspn(*at + 1, DIGITS) == 3; *at += 4, size += 3)
        snprintf(digits + size, KW_NAME_BYTES - size, "%.3s", *at + 1);
    return size > 3 ? mark : '\0';
}

static kw_status read_scientific(const char *cell, size_t whole, char *out, bool *matched, kw_error *err)
{
    bool has_point = cell[whole] == '.' || cell[whole] == ',';
    const char *fraction = cell + whole + has_point, *letter = fraction + strspn(fraction, DIGITS);
    int64_t exponent;

    *matched = (*letter == 'e' || *letter == 'E') && kw_integer_parse(letter + 1, &exponent) && exponent >= 0;
    if (!*matched)
        return KW_OK;
    if (exponent > letter - fraction)
        return kw_fail(err, KW_ERROR_INPUT, "\"%s\" may have been rounded; write all of its digits", cell);
    if (fraction + exponent + strspn(fraction + exponent, "0") == letter)
        snprintf(out, KW_NAME_BYTES, "%.*s%.*s", (int)whole, cell, (int)exponent, fraction);
    return KW_OK;
}

kw_status kw_cell_plain(const char *cell, char out[KW_NAME_BYTES], kw_error *err)
{
    size_t whole = strspn(cell, DIGITS);
    const char *at = cell + whole;
    char digits[KW_NAME_BYTES];
    bool is_scientific;

    if (snprintf(out, KW_NAME_BYTES, "%s", cell) >= KW_NAME_BYTES)
        return kw_fail(err, KW_ERROR_INPUT, "the cell is longer than the limit of %d bytes", KW_NAME_BYTES - 1);
    if (whole == 0)
        return KW_OK;
    KW_TRY(read_scientific(cell, whole, out, &is_scientific, err));
    if (is_scientific)
        return KW_OK;

    snprintf(digits, sizeof digits, "%.*s", (int)whole, cell);
    char mark = read_groups(&at, digits);
    if ((mark == ',' || mark == '.') && at == cell + whole + 4 && !*at)
        return kw_fail(err, KW_ERROR_INPUT,
                       "\"%s\" is ambiguous: the %s may mark thousands or a fraction; write digits alone", cell,
                       mark == ',' ? "comma" : "point");
    if ((*at == '.' || *at == ',') && *at != mark)
        at += 1 + strspn(at + 1, "0");
    if (!*at)
        memcpy(out, digits, sizeof digits);
    return KW_OK;
}
