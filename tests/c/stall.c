/* For LD_PRELOAD: a disk that does not answer. While the file $STALL_WHILE exists, any thread that opens, creates or
 * looks at a path below $STALL_DIR waits. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int access(const char *path, int mode);
int usleep(unsigned microseconds);

static char *dir, *gate;

/* Copied now, because FPM overwrites the environment. */
__attribute__((constructor)) static void read_settings(void) {
    dir = strdup(getenv("STALL_DIR"));
    gate = strdup(getenv("STALL_WHILE"));
}

static void stall(const char *path) {
    while (dir && path && !strncmp(path, dir, strlen(dir)) && !access(gate, 0)) usleep(10000);
}

/* With glibc, PHP binds its extensions past any preloaded library. */
#ifdef RTLD_DEEPBIND
void *dlopen(const char *path, int flags) {
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(path, flags & ~RTLD_DEEPBIND);
}
#endif

/* No function below takes more than five arguments, and each fits a register. */
#define STALL(type, name, path)                                                      \
    type name(long a, long b, long c, long d, long e) {                              \
        stall((const char *) path);                                                  \
        type (*real)(long, long, long, long, long) = dlsym(RTLD_NEXT, #name);        \
        return real(a, b, c, d, e);                                                  \
    }

STALL(int, open, a)
STALL(int, open64, a)
STALL(int, mkdir, a)
STALL(int, stat, a)
STALL(int, stat64, a)
STALL(int, lstat, a)
STALL(int, lstat64, a)
STALL(int, statx, b)
STALL(void *, opendir, a)
