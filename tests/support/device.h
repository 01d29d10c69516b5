/* GPU memory, stored variants and calls of tests/kernels/pick.lua, for tests on the stand-in or a real driver. */
#ifndef KW_TESTS_DEVICE_H
#define KW_TESTS_DEVICE_H

#include "runtime/driver.h"
#include "tests/support/expect.h"

#include <kernwright.h>

#define PICK "tests/kernels/pick.lua"

/* Makes the device's primary context current on this thread. */
CUcontext device_enter(int ordinal);
void device_leave(void);

/* A copy on the GPU; with NULL, memory that holds NaN. */
void *device_copy(const void *host, size_t bytes);
void device_poison(void *memory, size_t bytes);
void device_read(void *host, const void *memory, size_t bytes);
void device_free(void *memory);

/* Stores a variant as `autotune build` would. */
void store_build(const char *database, const char *kernel, const char *shape, const char *settings, const char *arch);

/* Stores a variant as the winner on GPU 0 or, given a name, on another model like it. */
void store_winner(const char *database, const char *kernel, const char *shape, const char *settings,
                  const char *profile, const char *device_name);

enum {
    PICK_COLS = 8,
    PICK_PAGES = 16,
    PICK_MOST_ROWS = 300
};

/* Buffers for one call. `args` is source, picks, scale, out, visits, rows, pages, and room for more. */
typedef struct pick {
    int rows, salt;
    float scale;
    void *source, *picks, *out, *visits;
    kw_arg args[10];
    kw_call call;
} pick;

/* Different salts give different inputs. `call` points into *out. */
void pick_open(pick *out, const kw_kernel *kernel, int rows, float scale, int salt);
/* Whether the output is right and the kernel ran this often. */
bool pick_is_right(const pick *p, int runs);
/* Fills the inputs, the output and the workspace with NaN. */
void pick_poison(const pick *p);
void pick_close(pick *p);

#endif
