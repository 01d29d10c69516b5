#include "generator/directive.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

size_t kw_identifier_length(const char *at)
{
    size_t length = 0;

    while (isalnum((unsigned char)at[length]) || at[length] == '_')
        length++;
    return length;
}

const char *kw_directive(const char *line, const char *word)
{
    line += strspn(line, " \t");
    if (*line++ != '#')
        return NULL;
    line += strspn(line, " \t");
    size_t length = strlen(word);
    if (strncmp(line, word, length) != 0 || kw_identifier_length(line) != length)
        return NULL;
    return line + length + strspn(line + length, " \t");
}

bool kw_directive_name(const char *at, char name[PATH_MAX])
{
    if (*at != '"' && *at != '<')
        return false;
    const char *ends = *at++ == '"' ? "\"\n" : ">\n";
    size_t length = strcspn(at, ends);
    if (at[length] != ends[0] || length == 0 || length >= PATH_MAX)
        return false;
    snprintf(name, PATH_MAX, "%.*s", (int)length, at);
    return true;
}
