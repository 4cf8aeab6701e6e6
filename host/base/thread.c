#include "host/base/thread.h"

#include <signal.h>
#include <string.h>

#include "host/base/error.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);
    /* A fault in this thread should reach the handler that the application has for faults. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return FAIL(WEIR_ELIMIT, "cannot start the thread %s: %s; raise `ulimit -u`", name,
                    strerror(error));
    pthread_setname_np(*thread, name);
    return WEIR_OK;
}
