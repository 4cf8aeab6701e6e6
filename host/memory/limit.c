#include "host/memory/limit.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/transport/rdma/rdma.h"

/* The kernel gives the first user namespace this fixed inode number. */
#define FIRST_USER_NAMESPACE 0xEFFFFFFDU

/* One part in this many stays free, for the queues of connections that are yet to be made. */
enum { HEADROOM = 8 };

/* Root in a container's user namespace has the capability, but the kernel does not honour it. */
static bool exempt(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct stat namespace;
    return syscall(SYS_capget, &header, sets) == 0 && sets[0].effective & 1U << CAP_IPC_LOCK &&
           (stat("/proc/self/ns/user", &namespace) != 0 ||
            namespace.st_ino == FIRST_USER_NAMESPACE);
}

static size_t memlock(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    return limit.rlim_cur;
}

size_t limit_of_system(void)
{
    size_t limit = memlock();
    if (limit == SIZE_MAX || exempt())
        return SIZE_MAX;
    size_t left = limit - smaller(limit, rdma_pinned_bytes());
    return left - left / HEADROOM;
}

int limit_explain(size_t size, size_t in_use, size_t configured)
{
    size_t system = limit_of_system();
    if (configured <= system)
        return FAIL(WEIR_ELIMIT,
                    "cannot pin %zu bytes beside the %zu in use: the registration limit is %zu "
                    "bytes; raise --registration-limit (WEIR_REGISTRATION_LIMIT)",
                    size, in_use, configured);
    return FAIL(WEIR_ELIMIT,
                "cannot pin %zu bytes beside the %zu in use: the locked-memory limit is %zu KiB, "
                "which leaves %zu bytes after Weir's own queues; " RAISE_MEMLOCK,
                size, in_use, memlock() >> 10, system);
}

int limit_explain_refusal(size_t size, size_t in_use)
{
    return FAIL(WEIR_ELIMIT,
                "the system refuses to pin %zu bytes beside the %zu in use; free some memory, "
                "or " RAISE_MEMLOCK ": %s",
                size, in_use, weir_last_error());
}
