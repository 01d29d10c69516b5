#include "tuner/disassembler.h"

#include "generator/nvrtc_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* `folders` has colons between them, and may be NULL. */
static bool find_in(const char *folders, const char *below, char path[PATH_MAX])
{
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        if (length > 0 && snprintf(path, PATH_MAX, "%.*s%s/nvdisasm", length, folders, below) < PATH_MAX &&
            access(path, X_OK) == 0)
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

static kw_status find_program(const char *arch, char path[PATH_MAX], kw_error *err)
{
    const kw_nvrtc *nvrtc;
    char beside[PATH_MAX];

    KW_TRY(kw_nvrtc_for_arch(arch, &nvrtc, err));
    const char *slash = strrchr(nvrtc->path, '/');
    snprintf(beside, sizeof beside, "%.*s", slash ? (int)(slash - nvrtc->path) : 0, nvrtc->path);
    if (find_in(getenv("PATH"), "", path) || find_in(beside, "/../bin", path) ||
        find_in(getenv("KERNWRIGHT_NVRTC_PATH"), "/../bin", path) || find_in(getenv("CUDA_HOME"), "/bin", path) ||
        find_in("/usr/local/cuda", "/bin", path))
        return KW_OK;
    return kw_fail(err, KW_ERROR_NOT_FOUND,
                   "SASS needs nvdisasm, which is not on PATH; install a CUDA toolkit or the Python package "
                   "nvidia-cuda-nvdisasm, or ask for --ptx");
}

/* Appends all that the program prints, its errors too. */
static kw_status run(char *program, char *cubin_path, kw_text *out, kw_error *err)
{
    char *const argv[] = {program, "--print-code", "--print-line-info", cubin_path, NULL};
    posix_spawn_file_actions_t actions;
    char block[16384];
    int ends[2], status = 0;
    pid_t child;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot run %s: %s", program, strerror(errno));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    int failure = posix_spawn(&child, program, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t size; (size = read(ends[0], block, sizeof block)) > 0;)
        kw_text_append(out, block, (size_t)size);
    close(ends[0]);
    if (failure)
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot run %s: %s", program, strerror(failure));
    if (waitpid(child, &status, 0) < 0 || status != 0)
        return kw_fail(err, KW_ERROR_SYSTEM, "%s failed: %.*s", program, (int)strcspn(kw_text_string(out), "\n"),
                       kw_text_string(out));
    return kw_text_status(out, err);
}

kw_status kw_disassemble(const kw_cubin *cubin, kw_text *out, kw_error *err)
{
    const char *folder = getenv("TMPDIR");
    char program[PATH_MAX], path[PATH_MAX];

    KW_TRY(find_program(cubin->arch, program, err));
    snprintf(path, sizeof path, "%s/kernwright-XXXXXX", folder && *folder ? folder : "/tmp");
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    kw_status status = write(file, cubin->code.data, cubin->code.size) == (ssize_t)cubin->code.size
                           ? run(program, path, out, err)
                           : kw_fail(err, KW_ERROR_SYSTEM, "cannot write %s; is its disk full?", path);
    close(file);
    unlink(path);
    return status;
}
