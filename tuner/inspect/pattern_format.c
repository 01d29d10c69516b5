/* The report reads nothing but the JSON, so the two cannot disagree. */
#include "tuner/inspect/pattern.h"

#include "core/json.h"

/* `group` is NULL for a field at the top. */
static const json_t *field(const json_t *object, const char *group, const char *key)
{
    return json_object_get(group ? json_object_get(object, group) : object, key);
}

static long long integer(const json_t *object, const char *group, const char *key)
{
    return json_integer_value(field(object, group, key));
}

static double real(const json_t *object, const char *group, const char *key)
{
    return json_number_value(field(object, group, key));
}

static void format_counts(const json_t *p, kw_text *out)
{
    double padding = real(p, "padding", "share");

    kw_text_printf(out, "rows       %lld of width %lld\n", integer(p, NULL, "rows"), integer(p, NULL, "width"));
    kw_text_printf(out, "valid      %lld\n", integer(p, NULL, "valid"));
    kw_text_printf(out, "per row    min %lld, median %lld, max %lld; %lld empty\n", integer(p, "valid_per_row", "min"),
                   integer(p, "valid_per_row", "median"), integer(p, "valid_per_row", "max"),
                   integer(p, "valid_per_row", "empty_rows"));
    if (padding > 0)
        kw_text_printf(out, "padding    %.1f%%, %s\n", 100 * padding,
                       json_is_true(field(p, "padding", "trailing")) ? "all trailing" : "some before valid entries");
    else
        kw_text_printf(out, "padding    none\n");
}

static void format_locality(const json_t *p, kw_text *out)
{
    kw_text_printf(out, "slots      %lld unique, from %lld to %lld; %lld repeated within a row\n",
                   integer(p, NULL, "unique"), integer(p, "slots", "min"), integer(p, "slots", "max"),
                   integer(p, "slots", "repeats"));
    kw_text_printf(out, "pages      %lld touched, of size %lld\n", integer(p, "pages", "touched"),
                   integer(p, "pages", "size"));
    kw_text_printf(out, "ascending  %lld of %lld rows, %.1f%% of steps\n", integer(p, NULL, "ascending_rows"),
                   integer(p, NULL, "rows"), 100 * real(p, "steps", "ascending_share"));
    kw_text_printf(out, "runs       mean %.1f, longest %lld; %.1f%% of entries are in one\n", real(p, "runs", "mean"),
                   integer(p, "runs", "longest"), 100 * real(p, "runs", "share"));
    kw_text_printf(out, "overlap    %.1f%% with any other row, %.1f%% between two rows, %.1f%% with the row before\n",
                   100 * real(p, "overlap", "share"), 100 * real(p, "overlap", "pair_share"),
                   100 * real(p, "overlap", "neighbour_share"));
}

static void format_balance_line(const json_t *table, const char *key, int decimals, kw_text *out)
{
    const json_t *column;
    size_t i;

    kw_text_printf(out, "  %-11s", key);
    json_array_foreach (table, i, column)
        kw_text_printf(out, " %6.*f", decimals, real(column, NULL, key));
    kw_text_printf(out, "\n");
}

void kw_pattern_format(const json_t *pattern, kw_text *out)
{
    const json_t *table = json_object_get(pattern, "balance");

    format_counts(pattern, out);
    if (integer(pattern, NULL, "valid") > 0) {
        format_locality(pattern, out);
        kw_text_printf(out, "\nbalance    busiest split over the mean; 1.00 is even\n");
        format_balance_line(table, "splits", 0, out);
        format_balance_line(table, "blocked", 2, out);
        format_balance_line(table, "interleaved", 2, out);
    }
    kw_text_printf(out, "\nverdict    %s\n", kw_json_string(pattern, "verdict"));
    if (*kw_json_string(pattern, "profile"))
        kw_text_printf(out, "tune with  --profile %s\n", kw_json_string(pattern, "profile"));
    else
        kw_text_printf(out, "tune with  --input NAME=FILE, since the kernel has no profile like this\n");
}
