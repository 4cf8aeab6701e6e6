#include "host/base/thread.h"

#include <link.h>
#include <signal.h>
#include <string.h>

#include "host/base/error.h"

/* The default is `ulimit -s`, which users of Fortran raise to gigabytes. */
enum { STACK_BYTES = 1 << 20 };

static int add_thread_storage(struct dl_phdr_info *object, size_t size, void *total)
{
    (void)size;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            *(size_t *)total += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}

static int create(pthread_t *thread, void *(*run)(void *), void *argument)
{
    /* The C library takes the program's thread-local variables out of the stack. */
    size_t bytes = STACK_BYTES;
    dl_iterate_phdr(add_thread_storage, &bytes);
    pthread_attr_t attributes;
    int error = pthread_attr_init(&attributes);
    if (error)
        return error;
    if (!(error = pthread_attr_setstacksize(&attributes, bytes)))
        error = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return error;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    /* A fault in this thread should reach the handler that the application has for faults. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = create(thread, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return FAIL(WEIR_ELIMIT, "cannot start the thread %s: %s; raise `ulimit -u` or `ulimit -v`",
                    name, strerror(error));
    pthread_setname_np(*thread, name);
    return WEIR_OK;
}
