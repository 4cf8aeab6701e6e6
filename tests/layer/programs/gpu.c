/*
 * An emulated GPU, and an MPI library that is emulated to be GPU-aware. Link it with -rdynamic.
 *
 * Arguments: the file by which the last rank's host shows a device; how the library says that it
 * accepts GPU memory; and where the buffers are, "device" or "host".
 *
 * Device memory is PROT_NONE. The first touch opens it, as a copy by the driver would, unless Weir
 * is on the stack.
 */
#include <dlfcn.h>
#include <execinfo.h>
#include <fnmatch.h>
#include <glob.h>
#include <signal.h>
#include <sys/mman.h>

#include "common.h"

#pragma GCC visibility push(default)

enum { LENGTH = 4096, BUFFERS = 4, MEMORY = BUFFERS * LENGTH };

static const char *device_file = "", *way = "";
static char *memory;
static volatile sig_atomic_t touches;

int glob(const char *pattern, int flags, int (*errfunc)(const char *, int), glob_t *pglob)
{
    if (!strncmp(pattern, "/dev/", 5) || !strncmp(pattern, "/proc/driver/", 13) ||
        !strncmp(pattern, "/sys/bus/pci/drivers/", 21)) {
        *pglob = (glob_t){0};
        return fnmatch(pattern, device_file, FNM_PATHNAME) == 0 ? 0 : GLOB_NOMATCH;
    }
    __typeof__(&glob) next = dlsym(RTLD_NEXT, "glob");
    return next(pattern, flags, errfunc, pglob);
}

int MPIX_Query_cuda_support(void), MPIX_Query_rocm_support(void);
int MPIX_GPU_query_support(int kind, int *supported);

int MPIX_Query_cuda_support(void)
{
    return strcmp(way, "cuda") == 0;
}

int MPIX_Query_rocm_support(void)
{
    return strcmp(way, "rocm") == 0;
}

int MPIX_GPU_query_support(int kind, int *supported)
{
    *supported = kind == 1 && strcmp(way, "level-zero") == 0;
    return MPI_SUCCESS;
}

static bool is_weirs(void *code)
{
    Dl_info place;
    const char *file = dladdr(code, &place) ? basename(place.dli_fname) : "";
    return strstr(file, "weir") && !strstr(file, "pmpi"); /* the shim only passes calls on */
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    if ((uintptr_t)fault->si_addr - (uintptr_t)memory >= MEMORY) {
        signal(number, SIG_DFL);
        return;
    }
    void *stack[64];
    for (int depth = backtrace(stack, COUNT_OF(stack)); depth-- > 0;)
        if (is_weirs(stack[depth])) {
            static const char text[] = "Weir touched device memory\n";
            _exit(write(STDOUT_FILENO, text, sizeof text - 1) > 0 ? 1 : 2);
        }
    touches++;
    mprotect(memory, MEMORY, PROT_READ | PROT_WRITE);
}

static void protect(bool on_device)
{
    CHECK(!on_device || mprotect(memory, MEMORY, PROT_NONE) == 0);
}

static void communicate(bool on_device)
{
    char *own = fill(memory, TINY, rank), *received = own + LENGTH, *gathered = received + LENGTH,
         *exposed;
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    protect(on_device);
    MPI_Sendrecv(own, TINY, MPI_BYTE, next, 0, received, TINY, MPI_BYTE, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(touches == on_device && filled(received, TINY, previous));

    protect(on_device);
    MPI_Allgather(own, TINY, MPI_BYTE, gathered, TINY, MPI_BYTE, WORLD);
    CHECK(touches == 2 * on_device && filled(gathered + (size_t)next * TINY, TINY, next));

    MPI_Win window;
    MPI_Win_allocate(TINY, 1, MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    protect(on_device);
    MPI_Put(own, TINY, MPI_BYTE, next, 0, TINY, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    CHECK(touches == 3 * on_device && filled(exposed, TINY, previous));
    MPI_Win_free(&window);
}

int main(int count, char **arguments)
{
    const char *own = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    if (count != 4 || !own)
        return 2;
    if (strcmp(own, "1") == 0)
        device_file = arguments[1];
    way = arguments[2];
    start(MPI_THREAD_SINGLE);
    memory = mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(size == 2 && memory != MAP_FAILED);
    backtrace(&(void *){NULL}, 1); /* its first call loads a library */
    const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    communicate(rank == 1 && strcmp(arguments[3], "device") == 0);
    return finish();
}
