/* Writing a kw_error. A message names the thing, the cause and the way out. */
#ifndef KW_CORE_ERROR_H
#define KW_CORE_ERROR_H

#include <kernwright/status.h>

#define KW_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define KW_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the caller on failure. Only for functions that have nothing to clean up. */
#define KW_TRY(call)                                                                                                   \
    do {                                                                                                               \
        kw_status tried_ = (call);                                                                                     \
        if (tried_ != KW_OK)                                                                                           \
            return tried_;                                                                                             \
    } while (0)

/* Records the failure and yields its status. A macro, so that static analysis sees which status comes back. */
#define kw_fail(err, status, ...) (kw_error_set(err, status, __VA_ARGS__), (status))
#define kw_fail_memory(err) kw_fail(err, KW_ERROR_SYSTEM, "out of memory")

/*
 * The arguments may include err->message itself, to put context around an earlier message. Being cold moves every
 * failure's code out of the way of a launch, which finds the instruction cache emptied by the driver.
 */
__attribute__((cold)) void kw_error_set(kw_error *err, kw_status status, const char *format, ...) KW_PRINTF(3, 4);

#endif
