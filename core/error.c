#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void kw_error_set(kw_error *err, kw_status status, const char *format, ...)
{
    char message[sizeof err->message];
    va_list args;

    if (!err)
        return;
    va_start(args, format);
    int length = vsnprintf(message, sizeof message, format, args);
    va_end(args);
    if (length >= (int)sizeof message) {
        size_t end = sizeof message - sizeof "...";
        while (end > 0 && (message[end] & 0xC0) == 0x80) /* never cut a UTF-8 character in two */
            end--;
        memcpy(message + end, "...", sizeof "...");
    }
    err->status = status;
    memcpy(err->message, message, strlen(message) + 1);
}
