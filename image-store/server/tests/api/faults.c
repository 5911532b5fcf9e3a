/* Preloaded into the store: strikes just before the Nth call that changes a file.
 *
 * FAULT_AT gives N, and counting starts once the store listens. FAULT=kill sends SIGKILL, and
 * anything else fails the call with EIO. Striking removes the file FAULT_FUSE, and needs it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static _Atomic int calls_left;

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

int listen(int socket, int backlog) {
    calls_left = atoi(getenv("FAULT_AT"));
    return REAL(listen)(socket, backlog);
}

static int strikes(void) {
    if (--calls_left != 0 || REAL(unlink)(getenv("FAULT_FUSE")) != 0)
        return 0;
    if (strcmp(getenv("FAULT"), "kill") == 0)
        raise(SIGKILL);
    errno = EIO;
    return 1;
}

#define FAULTY(type, name, parameters, ...) \
    type name parameters { return strikes() ? -1 : REAL(name)(__VA_ARGS__); }

FAULTY(int, fsync, (int fd), fd)
FAULTY(int, ftruncate64, (int fd, off64_t length), fd, length)
FAULTY(int, mkdir, (const char *path, mode_t mode), path, mode)
FAULTY(int, rename, (const char *from, const char *to), from, to)
FAULTY(int, rmdir, (const char *path), path)
FAULTY(int, unlink, (const char *path), path)
FAULTY(int, unlinkat, (int dir, const char *path, int flags), dir, path, flags)
FAULTY(ssize_t, pwrite64, (int fd, const void *bytes, size_t count, off64_t at), fd, bytes, count, at)
