/* One copy of NVRTC, opened at run time. nvrtc_choice.h says which copy to use. */
#ifndef KW_GENERATOR_LIBNVRTC_H
#define KW_GENERATOR_LIBNVRTC_H

#include "generator/toolkit_headers.h"

#include <limits.h>
#include <nvrtc.h>

#define KW_NVRTC_FUNCTIONS(X)                                                                                          \
    X(nvrtcVersion)                                                                                                    \
    X(nvrtcGetNumSupportedArchs)                                                                                       \
    X(nvrtcGetSupportedArchs)                                                                                          \
    X(nvrtcGetErrorString)                                                                                             \
    X(nvrtcCreateProgram)                                                                                              \
    X(nvrtcDestroyProgram)                                                                                             \
    X(nvrtcAddNameExpression)                                                                                          \
    X(nvrtcGetLoweredName)                                                                                             \
    X(nvrtcCompileProgram)                                                                                             \
    X(nvrtcGetProgramLogSize)                                                                                          \
    X(nvrtcGetProgramLog)                                                                                              \
    X(nvrtcGetPTXSize)                                                                                                 \
    X(nvrtcGetPTX)                                                                                                     \
    X(nvrtcGetCUBINSize)                                                                                               \
    X(nvrtcGetCUBIN)

enum {
    KW_NVRTC_MAX_ARCHS = 128
};

typedef struct kw_nvrtc {
#define KW_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    KW_NVRTC_FUNCTIONS(KW_MEMBER)
#undef KW_MEMBER
    int major, minor;
    int sm_count, sms[KW_NVRTC_MAX_ARCHS]; /* the compute capabilities that it compiles for */
    char path[PATH_MAX];                   /* with no links in it */
    kw_toolkit_headers headers;
} kw_nvrtc;

/*
 * Opens the library of this name or path, for good. Fails with KW_ERROR_NOT_FOUND when the loader cannot, and with
 * KW_ERROR_COMPILE when it is too old. `folders` are the others where NVRTC might be, each followed by a zero byte:
 * its headers may lie beside one of them.
 */
kw_status kw_nvrtc_open(const char *name, const kw_text *folders, kw_nvrtc *out, kw_error *err);

#endif
