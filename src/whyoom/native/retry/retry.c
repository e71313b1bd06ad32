/* Preloaded in a sandbox only. There these calls wait for the supervisor's verdict, and a signal can interrupt that
 * wait before the call has begun. No program expects that of them, so they are made again. */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/socket.h>

#define EXPORT __attribute__((visibility("default")))

static __typeof__(kill) *next_kill;
static __typeof__(connect) *next_connect;

/* Early, since `kill` is called from signal handlers, where `dlsym` must not be. */
__attribute__((constructor)) static void find_next(void)
{
    next_kill = dlsym(RTLD_NEXT, "kill");
    next_connect = dlsym(RTLD_NEXT, "connect");
}

EXPORT int kill(pid_t pid, int number)
{
    if (!next_kill)
        find_next();
    int result;
    do
        result = next_kill(pid, number);
    while (result < 0 && errno == EINTR && pid > 0); /* one to a group may have been interrupted by itself */
    return result;
}

EXPORT int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    if (!next_connect)
        find_next();
    int result;
    do
        result = next_connect(socket, address, length);
    while (result < 0 && errno == EINTR);
    return result;
}
