/*
 * The one rule that picks NVRTC and the target, for the command, the libraries and Python alike. It takes the first
 * NVRTC that is new enough, is not of a newer major version than the driver, and compiles for the architecture.
 * Safe from any thread.
 */
#ifndef KW_GENERATOR_NVRTC_CHOICE_H
#define KW_GENERATOR_NVRTC_CHOICE_H

#include "generator/libnvrtc.h"

/*
 * The NVRTC that compiles for `arch`. Until the process has asked about a GPU of its own, its code may be for another
 * machine, and an NVRTC that is too new for this driver is a last resort.
 */
kw_status kw_nvrtc_for_arch(const char *arch, const kw_nvrtc **out, kw_error *err);

/* The newest architecture that a GPU of this machine runs and its NVRTC knows. On failure `arch` is left alone. */
kw_status kw_nvrtc_arch_for_gpu(int sm, char arch[16], kw_error *err);

#endif
