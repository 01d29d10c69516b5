/* Distributions compile the static Lua and Jansson for programs, where the three standard streams are copied to within
 * reach of the code. A shared object gets no such copies, so these are its own; the linker's --wrap redirects to them.
 */
#include <stdio.h>

extern FILE *__real_stdin, *__real_stdout, *__real_stderr;
FILE *__wrap_stdin, *__wrap_stdout, *__wrap_stderr;

__attribute__((constructor)) static void copy_streams(void)
{
    __wrap_stdin = __real_stdin;
    __wrap_stdout = __real_stdout;
    __wrap_stderr = __real_stderr;
}
