#include "core/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

kw_status kw_pairs_parse(const char *text, const char *what, kw_pairs *out, kw_error *err)
{
    size_t length = strnlen(text, sizeof out->storage);

    out->count = 0;
    if (length > KW_MAX_TYPED_BYTES)
        return kw_fail(err, KW_ERROR_INPUT, "the %s is longer than the limit of %d bytes", what, KW_MAX_TYPED_BYTES);
    memcpy(out->storage, text, length + 1);

    for (char *at = out->storage; *(at += strspn(at, KW_SPACES ","));) {
        char *name = at, *name_end = name + strcspn(name, KW_SPACES ",=");
        char *sign = name_end + strspn(name_end, KW_SPACES);
        if (name_end == name || *sign != '=')
            return kw_fail(err, KW_ERROR_INPUT, "expected name=value at \"%.40s\" in the %s", name, what);
        *name_end = '\0';

        char *value = sign + 1 + strspn(sign + 1, KW_SPACES), *value_end = value + strcspn(value, KW_SPACES ",=");
        if (value_end == value || value_end[strspn(value_end, KW_SPACES)] == '=')
            return kw_fail(err, KW_ERROR_INPUT, "\"%.64s\" needs one value in the %s", name, what);
        at = *value_end ? value_end + 1 : value_end;
        *value_end = '\0';

        if (kw_names_find(name, out->names, out->count) >= 0)
            return kw_fail(err, KW_ERROR_INPUT, "\"%.64s\" is given twice in the %s", name, what);
        if (out->count == KW_MAX_PAIRS)
            return kw_fail(err, KW_ERROR_INPUT, "the %s has more than %d entries", what, KW_MAX_PAIRS);
        out->names[out->count] = name;
        out->values[out->count++] = value;
    }
    return KW_OK;
}

bool kw_integer_parse(const char *text, int64_t *out)
{
    const char *digits = text + (*text == '-' || *text == '+');

    if (!*digits || digits[strspn(digits, "0123456789")])
        return false;
    *out = strtoll(text, NULL, 10);
    return true;
}

int kw_names_find(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcasecmp(name, names[i]) == 0)
            return i;
    return -1;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, const char *b)
{
    int rows = (int)strnlen(a, KW_NAME_BYTES), columns = (int)strnlen(b, KW_NAME_BYTES);
    int cost[KW_NAME_BYTES + 1][KW_NAME_BYTES + 1] = {{0}};

    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int differs = !same_letter(a[i - 1], b[j - 1]);
            cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

static const char *closest(const char *name, const char *const *names, int count)
{
    size_t length = strnlen(name, KW_NAME_BYTES);
    int best = (int)length / 3 + 2;
    const char *found = NULL;

    for (int i = 0; i < count; i++) {
        int distance = edit_distance(name, names[i]);
        if (length >= 3 && (strcasestr(names[i], name) || strcasestr(name, names[i])))
            distance = least(distance, 2);
        if (distance < best && distance < (int)length) {
            best = distance;
            found = names[i];
        }
    }
    return found;
}

kw_status kw_names_unknown(const char *owner, const char *noun, const char *name, const char *const *names, int count,
                           kw_error *err)
{
    kw_text help = {0};
    const char *guess = closest(name, names, count);

    if (guess)
        kw_text_printf(&help, "; did you mean \"%s\"?", guess);
    for (int i = 0; i < count; i++) {
        if (i == 0)
            kw_text_printf(&help, " (%s%s: ", strstr(noun, " or ") ? "known" : noun, strstr(noun, " or ") ? "" : "s");
        kw_text_printf(&help, "%s%s", names[i], i + 1 < count ? ", " : ")");
    }
    kw_error_set(err, KW_ERROR_INPUT, "%s has no %s \"%.200s\"%s", owner, noun, name, kw_text_string(&help));
    kw_text_free(&help);
    return KW_ERROR_INPUT;
}
