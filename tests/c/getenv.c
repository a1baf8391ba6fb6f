/* For LD_PRELOAD: complains when a thread other than the first reads the environment. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

/* With glibc, PHP binds its extensions past any preloaded library. */
#ifdef RTLD_DEEPBIND
void *dlopen(const char *path, int flags) {
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(path, flags & ~RTLD_DEEPBIND);
}
#endif

char *getenv(const char *name) {
    char *(*real)(const char *) = dlsym(RTLD_NEXT, "getenv");
    if (gettid() != getpid()) dprintf(2, "another thread has read %s\n", name);
    return real(name);
}
