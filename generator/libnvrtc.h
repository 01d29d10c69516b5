/* NVRTC, opened at run time. */
#ifndef KW_GENERATOR_LIBNVRTC_H
#define KW_GENERATOR_LIBNVRTC_H

#include "core/error.h"

#include <limits.h>
#include <nvrtc.h>

#define KW_NVRTC_FUNCTIONS(X)                                                                                          \
    X(nvrtcVersion)                                                                                                    \
    X(nvrtcGetErrorString)                                                                                             \
    X(nvrtcCreateProgram)                                                                                              \
    X(nvrtcDestroyProgram)                                                                                             \
    X(nvrtcCompileProgram)                                                                                             \
    X(nvrtcGetProgramLogSize)                                                                                          \
    X(nvrtcGetProgramLog)                                                                                              \
    X(nvrtcGetPTXSize)                                                                                                 \
    X(nvrtcGetPTX)                                                                                                     \
    X(nvrtcGetCUBINSize)                                                                                               \
    X(nvrtcGetCUBIN)

typedef struct kw_nvrtc {
#define KW_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    KW_NVRTC_FUNCTIONS(KW_MEMBER)
#undef KW_MEMBER
    int major, minor;
    char headers[PATH_MAX]; /* the toolkit's include folder, or "" */
} kw_nvrtc;

/* Loads it once for the process. Safe from any thread. */
kw_status kw_nvrtc_get(const kw_nvrtc **out, kw_error *err);

#endif
