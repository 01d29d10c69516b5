#include "generator/compile_log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WARNINGS = 20, /* for one function */
    MAX_LINE_BYTES = 8192
};

/* The first place where any of them stands, or NULL. The list ends with NULL. */
static const char *find_any(const char *text, const char *const *marks)
{
    const char *first = NULL;

    for (; *marks; marks++) {
        const char *found = strstr(text, *marks);
        if (found && (!first || found < first))
            first = found;
    }
    return first;
}

/* Copies the line at *at, and moves on. False at the end. */
static bool take_line(const char **at, char line[MAX_LINE_BYTES])
{
    size_t length = strcspn(*at, "\n");

    if (!**at)
        return false;
    snprintf(line, MAX_LINE_BYTES, "%.*s", (int)length, *at);
    *at += length + ((*at)[length] == '\n');
    return true;
}

/* The number that ends just before `unit` on this line, or 0. */
static json_int_t number_before(const char *line, const char *unit)
{
    const char *at = strstr(line, unit);

    if (!at)
        return 0;
    while (at > line && at[-1] >= '0' && at[-1] <= '9')
        at--;
    return strtoll(at, NULL, 10);
}

/* ptxas files its news of lost speed, such as serialized wgmma, under "info". */
static bool is_warning(const char *line)
{
    static const char *const marks[] = {"): warning",
                                        "ptxas warning",
                                        "; warning",
                                        "nvrtc: warning",
                                        "Warning: ",
                                        "Command-line warning",
                                        "Potential Performance Loss",
                                        NULL};
    return *line != ' ' && find_any(line, marks); /* an indented line quotes the source */
}

static bool starts_with_any(const char *line, const kw_text *prefixes)
{
    for (const char *prefix = kw_text_string(prefixes); *prefix; prefix += strlen(prefix) + 1)
        if (strncmp(line, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static bool names_function(const char *line, const char *function)
{
    size_t length = strlen(function);

    for (const char *at = strchr(line, '\''); at; at = strchr(at + 1, '\''))
        if (strncmp(at + 1, function, length) == 0 && at[1 + length] == '\'')
            return true;
    return false;
}

void kw_compile_log_add_warning(json_t *function, const char *line, bool is_its_own)
{
    json_t *text = kw_json_text(line);

    if (!json_object_get(function, "warnings"))
        json_object_set_new(function, "warnings", json_array());
    json_t *warnings = json_object_get(function, "warnings");
    bool has_room = json_array_size(warnings) < (is_its_own ? 2 * MAX_WARNINGS : MAX_WARNINGS); /* those come last */
    if (has_room && !kw_json_contains(warnings, text))
        json_array_append(warnings, text);
    json_decref(text);
}

/* A warning goes to the function that it names, or else to all of them. */
static void add_warning(json_t *all, const char *line)
{
    json_t *function;
    bool names_one = false;
    const char *name;

    json_object_foreach (all, name, function)
        names_one = names_one || names_function(line, name);
    json_object_foreach (all, name, function)
        if (!names_one || names_function(line, name))
            kw_compile_log_add_warning(function, line, names_one);
}

json_t *kw_compile_log_resources(const char *log, const kw_text *quiet_folders)
{
    static const char entry[] = "Compiling entry function '";
    json_t *all = json_object(), *function = NULL;
    json_int_t spill_bytes = 0;
    char line[MAX_LINE_BYTES];

    for (const char *at = log; take_line(&at, line);) {
        char *name = strstr(line, entry);
        if (name) {
            name += sizeof entry - 1;
            name[strcspn(name, "'")] = '\0';
            function = json_object();
            if (json_object_set_new(all, name, function) != 0)
                function = NULL;
            spill_bytes = 0;
        } else if (is_warning(line)) {
            continue;
        } else if (strstr(line, " bytes spill stores")) {
            spill_bytes += number_before(line, " bytes spill stores");
        } else if (function && strstr(line, " registers")) {
            json_object_set_new(function, "registers", json_integer(number_before(line, " registers")));
            json_object_set_new(function, "static_smem_bytes", json_integer(number_before(line, " bytes smem")));
            json_object_set_new(function, "spill_bytes", json_integer(spill_bytes));
            function = NULL;
        }
    }
    for (const char *at = log; take_line(&at, line);)
        if (is_warning(line) && !starts_with_any(line, quiet_folders))
            add_warning(all, line);
    return all;
}

const char *kw_compile_log_errors(const char *log)
{
    /* The bare word may be a name in a warning. */
    static const char *const marks[] = {"): error", "): catastrophic error", " error   :", " fatal   :", NULL};
    const char *first = find_any(log, marks);

    while (first && first > log && first[-1] != '\n')
        first--;
    return first ? first : log;
}

bool kw_compile_log_blames_option(const char *log)
{
    static const char *const marks[] = {"nvrtc: error",  "Command-line error",  "Unknown option",
                                        " for option '", "' expected a number", NULL};
    return find_any(log, marks);
}
