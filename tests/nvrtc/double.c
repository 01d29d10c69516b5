/*
 * An NVRTC of any version, which compiles nothing: its error names its version and the options that it was given.
 * Like 12.4 it leaves the thread in the C locale, and like every version it holds a lock while it works. With
 * NVRTC_DOUBLE_BUSY, it creates that file and then keeps the lock for half a second.
 */
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef MAJOR
#define MAJOR 12
#define MINOR 8
#define SMS 80, 90
#endif

enum {
    SUCCESS = 0,
    COMPILATION = 6,
    LOG_BYTES = 8192
};

static const int sms[] = {SMS};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* NOLINTBEGIN(clang-diagnostic-missing-prototypes): without nvrtc.h, a bare cc can build this */
int nvrtcVersion(int *major, int *minor)
{
    *major = MAJOR;
    *minor = MINOR;
    return SUCCESS;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = sizeof sms / sizeof *sms;
    return SUCCESS;
}

int nvrtcGetSupportedArchs(int *out)
{
    memcpy(out, sms, sizeof sms);
    return SUCCESS;
}

const char *nvrtcGetErrorString(void)
{
    return "NVRTC_ERROR_COMPILATION";
}

/* A program is its log. */
int nvrtcCreateProgram(char **log)
{
    *log = calloc(1, LOG_BYTES);
    return *log ? SUCCESS : COMPILATION;
}

int nvrtcDestroyProgram(char **log)
{
    free(*log);
    return SUCCESS;
}

int nvrtcCompileProgram(char *log, int count, const char **options)
{
    static locale_t ascii;
    const char *busy = getenv("NVRTC_DOUBLE_BUSY");

    pthread_mutex_lock(&lock);
    if (!ascii)
        ascii = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    uselocale(ascii);
    if (busy) {
        close(creat(busy, 0600));
        usleep(500000);
    }
    pthread_mutex_unlock(&lock);

    snprintf(log, LOG_BYTES, "double %d.%d:", MAJOR, MINOR);
    for (int i = 0; i < count; i++)
        snprintf(log + strlen(log), LOG_BYTES - strlen(log), " %s", options[i]);
    return COMPILATION;
}

int nvrtcGetProgramLogSize(const char *log, size_t *size)
{
    *size = strlen(log) + 1;
    return SUCCESS;
}

int nvrtcGetProgramLog(const char *log, char *out)
{
    memcpy(out, log, strlen(log) + 1);
    return SUCCESS;
}

int nvrtcAddNameExpression(void)
{
    return SUCCESS;
}

#define REFUSE(name)                                                                                                   \
    int name(void)                                                                                                     \
    {                                                                                                                  \
        return COMPILATION;                                                                                            \
    }
REFUSE(nvrtcGetLoweredName)
REFUSE(nvrtcGetPTXSize)
REFUSE(nvrtcGetPTX)
REFUSE(nvrtcGetCUBINSize)
REFUSE(nvrtcGetCUBIN)
/* NOLINTEND(clang-diagnostic-missing-prototypes) */
