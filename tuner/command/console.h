/* All of the command's output. Results go to standard output, and progress to standard error. */
#ifndef KW_COMMAND_CONSOLE_H
#define KW_COMMAND_CONSOLE_H

#include "tuner/formats/columns.h"
#include "tuner/trials/session.h"

/* With `json`, the functions that print results for people do nothing. */
void kw_console_open(bool json);

/* Where several threads print, each holds this around a whole result or piece of news. */
void kw_console_lock(void);
void kw_console_unlock(void);

void kw_console_tell(kw_news kind, const char *line);
void kw_console_print(const char *format, ...) KW_PRINTF(1, 2);
/* These two take over their argument. */
void kw_console_print_text(kw_text *text);
void kw_console_print_table(json_t *table);
/* Prints `label`, an object as name=value pairs, and a newline. */
void kw_console_print_pairs(const char *label, const json_t *object);

/* Prints the JSON result, or an error that is not its member "error", and returns the exit code. */
int kw_console_close(const json_t *result, const kw_error *error);

#endif
