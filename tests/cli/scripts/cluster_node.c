/* Preloaded, it imitates a node of a cluster. NODE names it. With LOCKS=none every lock fails, as under Lustre's
   noflock; with LOCKS=local every lock is granted, as if its holder were on another node under localflock. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int answerToLock(void) {
    errno = ENOSYS;
    return strcmp(getenv("LOCKS"), "none") == 0 ? -1 : 0;
}

int flock(int descriptor, int operation) {
    return answerToLock();
}

int fcntl64(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void* argument = va_arg(rest, void*);
    va_end(rest);
    if (command == F_GETLK) {
        ((struct flock*)argument)->l_type = F_UNLCK;
    }
    if (command == F_GETLK || command == F_SETLK || command == F_SETLKW) {
        return answerToLock();
    }
    return (int)syscall(SYS_fcntl, descriptor, command, argument);
}

int fcntl(int descriptor, int command, ...) __attribute__((alias("fcntl64")));

int renameat2(int fromFolder, const char* from, int toFolder, const char* to, unsigned flags) {
    errno = EINVAL;
    return -1;
}

int gethostname(char* name, size_t size) {
    snprintf(name, size, "%s", getenv("NODE"));
    return 0;
}
