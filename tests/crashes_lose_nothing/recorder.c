// Preloaded into foldhost, this journals every change to its databases and their folders, and every
// sync. It kills the process when a fuse runs out. recorder.rs is the other side.
//
// It makes system calls itself, so it is for 64-bit Linux. No sync reaches the real disk.

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum kind { CREATE, MAKE_FOLDER, UNLINK, WRITE, TRUNCATE, SYNC };

struct fuse {
    int64_t calls, syncs, fatal_call, fatal_sync;
};

static const char *setting(const char *name) {
    const char *value = getenv(name);
    if (!value) {
        abort();
    }
    return value;
}

static int open_own(const char *name, int flags) {
    int file = (int)syscall(SYS_openat, AT_FDCWD, setting(name), flags | O_CLOEXEC);
    if (file < 0) {
        abort();
    }
    return file;
}

// SQLite makes its shared memory anew after a crash, and compiled code is only a cache.
static bool is_watched(const char *path, bool is_folder) {
    const char *root = setting("RECORDER_ROOT");
    if (strncmp(path, root, strlen(root)) != 0) {
        return false;
    }
    const char *rest = path + strlen(root);
    if (is_folder) {
        return !strstr(rest, "/compiled");
    }
    const char *end = strrchr(rest, '.');
    return end && (!strcmp(end, ".db") || !strcmp(end, ".db-wal") || !strcmp(end, ".db-journal"));
}

static bool find_watched(int file, char path[PATH_MAX]) {
    char link[32];
    struct stat status;
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0 || fstat(file, &status) != 0) {
        return false;
    }
    path[length] = 0;
    return is_watched(path, S_ISDIR(status.st_mode));
}

// Takes the lock under which a call is made and journalled, unless this call is the fatal one.
static int begin(enum kind kind) {
    int lock = open_own("RECORDER_FUSE", O_RDWR);
    while (flock(lock, LOCK_EX) != 0) {
    }
    struct fuse fuse;
    if (pread(lock, &fuse, sizeof fuse, 0) != sizeof fuse) {
        abort();
    }
    if (++fuse.calls == fuse.fatal_call || (kind == SYNC && ++fuse.syncs == fuse.fatal_sync)) {
        (void)raise(SIGKILL);
    }
    syscall(SYS_pwrite64, lock, &fuse, sizeof fuse, 0L);
    return lock;
}

// Journals the call if it has succeeded, and passes its result on.
static long end(int lock, long result, enum kind kind, const char *path, off_t at,
                const void *data) {
    int error = errno;
    if (result >= 0) {
        size_t lengths[] = {strlen(path), data ? (size_t)result : 0};
        uint64_t head[] = {kind, (uint64_t)at, lengths[0], lengths[1]};
        struct iovec parts[] = {
            {head, sizeof head}, {(void *)path, lengths[0]}, {(void *)data, lengths[1]}};
        int journal = open_own("RECORDER_JOURNAL", O_WRONLY | O_APPEND);
        if (writev(journal, parts, 3) != (ssize_t)(sizeof head + lengths[0] + lengths[1])) {
            abort();
        }
        close(journal);
    }
    flock(lock, LOCK_UN);
    close(lock);
    errno = error;
    return result;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    bool is_new = (flags & O_CREAT) && is_watched(path, false) && access(path, F_OK) != 0;
    int lock = is_new ? begin(CREATE) : -1;
    long file = syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    return (int)(is_new ? end(lock, file, CREATE, path, 0, NULL) : file);
}

int mkdir(const char *path, mode_t mode) {
    int lock = is_watched(path, true) && access(path, F_OK) != 0 ? begin(MAKE_FOLDER) : -1;
    long result = syscall(SYS_mkdirat, AT_FDCWD, path, mode);
    return (int)(lock < 0 ? result : end(lock, result, MAKE_FOLDER, path, 0, NULL));
}

int unlink(const char *path) {
    int lock = is_watched(path, false) ? begin(UNLINK) : -1;
    long result = syscall(SYS_unlinkat, AT_FDCWD, path, 0);
    return (int)(lock < 0 ? result : end(lock, result, UNLINK, path, 0, NULL));
}

ssize_t pwrite(int file, const void *data, size_t length, off_t at) {
    char path[PATH_MAX];
    int lock = find_watched(file, path) ? begin(WRITE) : -1;
    long result = syscall(SYS_pwrite64, file, data, length, at);
    return lock < 0 ? result : end(lock, result, WRITE, path, at, data);
}

int ftruncate(int file, off_t length) {
    char path[PATH_MAX];
    int lock = find_watched(file, path) ? begin(TRUNCATE) : -1;
    long result = syscall(SYS_ftruncate, file, length);
    return (int)(lock < 0 ? result : end(lock, result, TRUNCATE, path, length, NULL));
}

int fsync(int file) {
    char path[PATH_MAX];
    return find_watched(file, path) ? (int)end(begin(SYNC), 0, SYNC, path, 0, NULL) : 0;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
ssize_t pwrite64(int file, const void *data, size_t length, off_t at)
    __attribute__((alias("pwrite")));
int ftruncate64(int file, off_t length) __attribute__((alias("ftruncate")));
int fdatasync(int file) __attribute__((alias("fsync")));
