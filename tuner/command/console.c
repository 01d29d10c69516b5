#include "tuner/command/console.h"

#include "core/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

static bool as_json, is_terminal, progress_shown;
static double last_progress;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void kw_console_open(bool json)
{
    as_json = json;
    is_terminal = isatty(STDERR_FILENO);
}

void kw_console_lock(void)
{
    pthread_mutex_lock(&lock);
}

void kw_console_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void erase_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

void kw_console_tell(kw_news kind, const char *line)
{
    double now = kw_clock_seconds();

    if (kind == KW_NEWS_PROGRESS && *line && now - last_progress < (is_terminal ? 0.05 : 2))
        return;
    erase_progress();
    if (!*line)
        return;
    if (kind == KW_NEWS_PROGRESS) {
        last_progress = now;
        progress_shown = is_terminal;
        fprintf(stderr, "  %s%s", line, is_terminal ? "" : "\n");
    } else {
        fprintf(stderr, "%s%s\n", kind == KW_NEWS_WARNING ? "autotune: warning: " : "", line);
    }
}

void kw_console_print(const char *format, ...)
{
    va_list args;

    if (as_json)
        return;
    erase_progress();
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    fflush(stdout);
}

void kw_console_print_text(kw_text *text)
{
    kw_console_print("%s", kw_text_string(text));
    kw_text_free(text);
}

void kw_console_print_table(json_t *table)
{
    kw_text text = {0};

    kw_columns_format(table, &text);
    kw_console_print_text(&text);
    json_decref(table);
}

void kw_console_print_pairs(const char *label, const json_t *object)
{
    kw_text text = {0};

    kw_json_append_pairs(&text, object);
    kw_console_print("%s%s\n", label, text.size ? text.data : "(no parameters)");
    kw_text_free(&text);
}

/* The write that failed may be long past, or a script's own, so one more byte is written to learn why. */
static const char *why_output_fails(void)
{
    return write(STDOUT_FILENO, "\n", 1) < 0 ? strerror(errno) : "part of it was lost; is the disk nearly full?";
}

int kw_console_close(const json_t *result, const kw_error *error)
{
    bool says_error = json_object_get(result, "error");
    json_t *failure = error && !says_error ? json_pack("{s:o}", "error", kw_json_text(error->message)) : NULL;

    erase_progress();
    if (error)
        fprintf(stderr, "autotune: %s\n", error->message);
    if (as_json) {
        json_dumpf(failure  ? failure
                   : result ? result
                            : json_null(),
                   stdout, JSON_INDENT(1) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
        putchar('\n');
    }
    json_decref(failure);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !error) {
        fprintf(stderr, "autotune: cannot write the result: %s\n", why_output_fails());
        return 1;
    }
    return !error ? 0 : error->status == KW_ERROR_INPUT || error->status == KW_ERROR_SCRIPT ? 2 : 1;
}
