/* How every Kernwright function reports failure. Included by <kernwright.h>. */
#ifndef KERNWRIGHT_STATUS_H
#define KERNWRIGHT_STATUS_H

/* Values never change; later releases may add more. */
typedef enum kw_status {
    KW_OK = 0,
    KW_ERROR_INPUT = 1,     /* a shape, argument, option or input file is wrong */
    KW_ERROR_NOT_FOUND = 2, /* nothing that the caller allows is stored for this kernel or key */
    KW_ERROR_SCRIPT = 3,    /* a kernel script or template is wrong */
    KW_ERROR_COMPILE = 4,   /* NVRTC is missing, or refused the CUDA source */
    KW_ERROR_DATABASE = 5,  /* the database cannot be used, or holds something damaged */
    KW_ERROR_NO_GPU = 6,    /* no driver, too old a driver, or no such device */
    KW_ERROR_CUDA = 7,      /* a driver call failed */
    KW_ERROR_SYSTEM = 8     /* out of memory, or the operating system refused */
} kw_status;

/* Filled in on failure, and left alone on success. Every function accepts NULL for it. */
typedef struct kw_error {
    kw_status status;
    char message[2044];
} kw_error;

#endif
