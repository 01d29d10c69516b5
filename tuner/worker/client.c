#include "tuner/worker/client.h"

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
    kw_wire wire = {worker->socket, patience, KW_WIRE_OK};
    char unexpected;
    int status = 0;

    shutdown(worker->socket, SHUT_WR);
    kw_wire_receive(&wire, &unexpected, 1);
    if (wire.state != KW_WIRE_CLOSED)
        kill(worker->pid, SIGKILL);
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

/* Whether the worker has a change of this kind to report. With WNOWAIT it can be asked again. */
static bool has_changed(const kw_worker *worker, int kinds)
{
    siginfo_t change = {0};
    return waitid(P_PID, (id_t)worker->pid, &change, kinds | WNOHANG) == 0 && change.si_pid != 0;
}

static kw_answer end_late(kw_worker *worker, double seconds, kw_error *why)
{
    bool was_stopped = has_changed(worker, WSTOPPED | WCONTINUED | WNOWAIT);

    reap(worker, 0);
    if (was_stopped) {
        kw_error_set(why, KW_ERROR_SYSTEM, "the worker was suspended");
        return KW_ANSWER_DISTURBED;
    }
    kw_error_set(why, KW_ERROR_CUDA, "it did not end within %g s", seconds);
    return KW_ANSWER_LATE;
}

/* The signal that something else sent to end a worker with this wait status, or 0 if it ended by itself. */
static int outside_signal(int status)
{
    if (WIFSIGNALED(status))
        return kw_signal_is_fault(WTERMSIG(status)) ? 0 : WTERMSIG(status);
    int sent = WEXITSTATUS(status) - KW_WORKER_EXIT_SIGNALLED;
    return kw_signal_is_fault(sent) ? sent : 0;
}

static kw_answer end_dead(kw_worker *worker, kw_error *why)
{
    int status = reap(worker, 5);
    int sent = outside_signal(status);

    if (sent) {
        kw_error_set(why, KW_ERROR_SYSTEM, "the worker was ended from outside (%s%s)", strsignal(sent),
                     sent == SIGKILL ? ", as when the host runs out of memory" : "");
        return KW_ANSWER_DISTURBED;
    }
    kw_error_set(why, KW_ERROR_CUDA, "the worker died: %s",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    return KW_ANSWER_CRASHED;
}

kw_answer kw_worker_ask(kw_worker *worker, const kw_order *order, double seconds, const kw_chore *meanwhile,
                        kw_reply *reply)
{
    kw_wire wire = {worker->socket, seconds, KW_WIRE_OK};

    has_changed(worker, WCONTINUED); /* forgets a pause that is over, since it cannot delay this order */
    kw_order_send(&wire, order);
    if (meanwhile && meanwhile->run)
        meanwhile->run(meanwhile->user);
    kw_reply_receive(&wire, reply);
    if (wire.state == KW_WIRE_LATE)
        return end_late(worker, seconds, &reply->error);
    if (wire.state == KW_WIRE_CLOSED)
        return end_dead(worker, &reply->error);
    if (reply->error.status == KW_OK)
        return KW_ANSWER_OK;
    if (!reply->fatal)
        return KW_ANSWER_REFUSED;
    kw_worker_stop(worker);
    return KW_ANSWER_CRASHED;
}
