/* Preloaded in a sweep's trials only. It lists the files and folders that the job opens for reading, or tries to, so
 * that a cell is not reused once one of them has changed. Each path goes to $WHYOOM_READS once, ended by a zero. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

enum { REMEMBERED = 1 << 15 }; /* a path that has lost its place is only listed again */
static uint64_t hashes[REMEMBERED];
static char list[PATH_MAX];

/* The job may clear its environment later. */
__attribute__((constructor)) static void find_list(void)
{
    const char *path = getenv("WHYOOM_READS");
    if (path && strlen(path) < sizeof list)
        strcpy(list, path);
}

static bool is_new(const char *path)
{
    uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
    for (; *path; path++)
        hash = (hash ^ (unsigned char)*path) * 0x100000001b3;
    return __atomic_exchange_n(&hashes[hash % REMEMBERED], hash, __ATOMIC_RELAXED) != hash;
}

/* Returns the length of the folder's path, or 0 if it has none. */
static size_t folder_of(int descriptor, char *path)
{
    if (descriptor == AT_FDCWD)
        return syscall(SYS_getcwd, path, PATH_MAX) > 0 ? strlen(path) : 0;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    return length > 0 ? (size_t)length : 0;
}

static void append(int folder, const char *name)
{
    char path[PATH_MAX];
    size_t start = 0;
    if (*name != '/') {
        if (!(start = folder_of(folder, path)))
            return;
        path[start++] = '/';
    }
    size_t size = strlen(name) + 1;
    if (start + size > sizeof path)
        return;
    memcpy(path + start, name, size);
    if (!is_new(path))
        return;
    long file = syscall(SYS_openat, AT_FDCWD, list, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file >= 0) {
        syscall(SYS_write, file, path, start + size);
        syscall(SYS_close, file);
    }
}

/* Called afterwards, when the kernel has checked that the name can be read. */
static void note(int folder, const char *name, bool is_read, bool has_opened)
{
    int error = errno;
    if (*list && is_read && (has_opened || error == ENOENT))
        append(folder, name);
    errno = error;
}

static bool reads(int flags) { return (flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL | O_PATH)); }

static bool has_mode(int flags) { return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE; }

#define FIND_NEXT(name)                    \
    static __typeof__(name) *_Atomic next; \
    if (!next)                             \
    next = dlsym(RTLD_NEXT, #name)

#define TAKE_MODE()                                           \
    va_list rest;                                             \
    va_start(rest, flags);                                    \
    mode_t mode = has_mode(flags) ? va_arg(rest, mode_t) : 0; \
    va_end(rest)

#define OPEN(name)                                      \
    EXPORT int name(const char *path, int flags, ...)   \
    {                                                   \
        FIND_NEXT(name);                                \
        TAKE_MODE();                                    \
        int file = next(path, flags, mode);             \
        note(AT_FDCWD, path, reads(flags), file >= 0);  \
        return file;                                    \
    }

#define OPEN_AT(name)                                             \
    EXPORT int name(int folder, const char *path, int flags, ...) \
    {                                                             \
        FIND_NEXT(name);                                          \
        TAKE_MODE();                                              \
        int file = next(folder, path, flags, mode);               \
        note(folder, path, reads(flags), file >= 0);              \
        return file;                                              \
    }

/* What a program calls that was built with _FORTIFY_SOURCE. */
#define CHECKED_OPEN(name)                             \
    EXPORT int name(const char *path, int flags)       \
    {                                                  \
        FIND_NEXT(name);                               \
        int file = next(path, flags);                  \
        note(AT_FDCWD, path, reads(flags), file >= 0); \
        return file;                                   \
    }

#define OPEN_STREAM(name)                                   \
    EXPORT FILE *name(const char *path, const char *mode)   \
    {                                                       \
        FIND_NEXT(name);                                    \
        FILE *stream = next(path, mode);                    \
        note(AT_FDCWD, path, *mode == 'r', stream != NULL); \
        return stream;                                      \
    }

OPEN(open)
OPEN(open64)
OPEN_AT(openat)
OPEN_AT(openat64)
CHECKED_OPEN(__open_2)
CHECKED_OPEN(__open64_2)
OPEN_STREAM(fopen)
OPEN_STREAM(fopen64)

EXPORT DIR *opendir(const char *path)
{
    FIND_NEXT(opendir);
    DIR *folder = next(path);
    note(AT_FDCWD, path, true, folder != NULL);
    return folder;
}
