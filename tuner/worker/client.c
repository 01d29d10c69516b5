#include "tuner/worker/client.h"

#include "core/clock.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int spawn(int socket, pid_t *pid)
{
    char *const argv[] = {"autotune", KW_WORKER_FLAG, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, KW_WORKER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO); /* a kernel's printf is not a result */

    /* In its own group it gets no Ctrl-C, which would look like a crash of the variant in flight. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int result = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return result;
}

kw_status kw_worker_start(kw_worker *worker, kw_error *err)
{
    int ends[2];

    *worker = (kw_worker){0};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return kw_fail(err, KW_ERROR_SYSTEM, "cannot start the worker: %s", strerror(errno));
    int result = spawn(ends[1], &worker->pid);
    close(ends[1]);
    worker->socket = ends[0];
    if (result == 0)
        return KW_OK;
    close(ends[0]);
    *worker = (kw_worker){0};
    return kw_fail(err, KW_ERROR_SYSTEM, "cannot start the worker: %s", strerror(result));
}

/* Gives the worker `patience` seconds to end by itself. Returns its wait status. */
static int reap(kw_worker *worker, double patience)
{
    kw_message unexpected;
    int status = 0;

    shutdown(worker->socket, SHUT_WR);
    if (kw_wire_receive(worker->socket, &unexpected, kw_clock_seconds() + patience) != KW_WIRE_CLOSED)
        kill(worker->pid, SIGKILL);
    kw_message_free(&unexpected);
    while (waitpid(worker->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    close(worker->socket);
    *worker = (kw_worker){0};
    return status;
}

void kw_worker_stop(kw_worker *worker)
{
    if (worker->pid)
        reap(worker, 5);
}

kw_answer kw_worker_ask(kw_worker *worker, json_t *request, const kw_blob *blobs, int blob_count, double seconds,
                        kw_message *reply, kw_error *why)
{
    double deadline = kw_clock_seconds() + seconds;

    *reply = (kw_message){0};
    kw_wire_result result = kw_wire_send(worker->socket, request, blobs, blob_count, deadline);
    json_decref(request);
    if (result == KW_WIRE_OK)
        result = kw_wire_receive(worker->socket, reply, deadline);
    if (result == KW_WIRE_LATE) {
        reap(worker, 0);
        kw_error_set(why, KW_ERROR_CUDA, "it did not end within %g s", seconds);
        return KW_ANSWER_LATE;
    }
    if (result == KW_WIRE_CLOSED) {
        int status = reap(worker, 5);
        kw_error_set(why, KW_ERROR_CUDA, "the worker died: %s",
                     WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
        return KW_ANSWER_CRASHED;
    }
    if (!json_object_get(reply->body, "error"))
        return KW_ANSWER_OK;

    bool fatal = kw_json_flag(reply->body, "fatal");
    kw_error_set(why, (kw_status)kw_json_integer(reply->body, "status"), "%s", kw_json_string(reply->body, "error"));
    kw_message_free(reply);
    if (fatal)
        kw_worker_stop(worker);
    return fatal ? KW_ANSWER_CRASHED : KW_ANSWER_REFUSED;
}
