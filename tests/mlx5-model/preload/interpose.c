/* Stands in front of the C library calls by which libibverbs and libmlx5 reach the kernel.
 * Whatever is not meant for the device goes on to the next library. */
#undef _FORTIFY_SOURCE /* its inline wrappers would collide with the definitions here */
#include "../client.h"
#include "device.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DEVICE_NODE "/dev/infiniband/uverbs0"
#define INTERPOSED(X)                                                                              \
    X(open) X(openat) X(stat) X(fstat) X(socket) X(ioctl) X(write) X(mmap) X(sched_yield)

/* Each function gets a private name and is exported under the C library's. */
#define DECLARE(name)                                                                              \
    __attribute__((visibility("default"))) __typeof__(name) model_##name __asm__(#name);           \
    static __typeof__(name) *next_##name;
INTERPOSED(DECLARE)

/* Runs early, because dlsym is not safe in a signal handler. NEXT serves calls that come earlier
 * still, from other libraries' constructors. */
__attribute__((constructor)) static void find_next(void)
{
#define FIND(name) next_##name = dlsym(RTLD_NEXT, #name);
    INTERPOSED(FIND)
}
#define NEXT(name) (next_##name ? next_##name : (find_next(), next_##name))

static const char *after(const char *text, const char *prefix)
{
    return text && prefix && !strncmp(text, prefix, strlen(prefix)) ? text + strlen(prefix) : NULL;
}

static bool is_device_node(const char *path)
{
    const char *rest = after(path, DEVICE_NODE);
    return rest && !*rest;
}

/* Attributes differ from host to host, so the card gives them; the folder on disk is empty. */
static bool open_in_model(const char *path, int *file)
{
    const char *attribute = after(after(path, getenv(DIRECTORY_VARIABLE)), "/" DEVICE_FOLDER "/");
    if (attribute)
        *file = card_attribute(attribute);
    else if (is_device_node(path))
        *file = device_open();
    else
        return false;
    return true;
}

static mode_t mode_argument(int flags, va_list arguments)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
}

int model_open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    int file;
    return open_in_model(path, &file) ? file : NEXT(open)(path, flags, mode);
}

int model_openat(int folder, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = mode_argument(flags, arguments);
    va_end(arguments);
    int file;
    return open_in_model(path, &file) ? file : NEXT(openat)(folder, path, flags, mode);
}

static int describe_node(struct stat *status)
{
    *status = (struct stat){
        .st_mode = S_IFCHR | 0666, .st_nlink = 1, .st_rdev = makedev(DEVICE_MAJOR, DEVICE_MINOR)};
    return 0;
}

int model_stat(const char *path, struct stat *status)
{
    return is_device_node(path) ? describe_node(status) : NEXT(stat)(path, status);
}

int model_fstat(int file, struct stat *status)
{
    return device_of(file) ? describe_node(status) : NEXT(fstat)(file, status);
}

/* libibverbs looks in SYSFS_PATH only when there is no RDMA netlink. */
int model_socket(int domain, int type, int protocol)
{
    if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
        return NEXT(socket)(domain, type, protocol);
    errno = EPROTONOSUPPORT;
    return -1;
}

/* Only the driver's own objects have methods, so libibverbs sends the common verbs by write. */
int model_ioctl(int file, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct device *device = request == RDMA_VERBS_IOCTL ? device_of(file) : NULL;
    if (!device)
        return NEXT(ioctl)(file, request, argument);
    struct ib_uverbs_ioctl_hdr *method = argument;
    if (method->object_id & UVERBS_ID_NS_MASK)
        return device_ioctl(device, method);
    errno = EPROTONOSUPPORT;
    return -1;
}

ssize_t model_write(int file, const void *bytes, size_t length)
{
    struct device *device = device_of(file);
    return device ? device_write(device, bytes, length) : NEXT(write)(file, bytes, length);
}

void *model_mmap(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
    struct device *device = flags & MAP_ANONYMOUS ? NULL : device_of(file);
    if (device)
        return device_map(device, address, length, flags, offset);
    /* An allocator may get here from inside dlsym. */
    return (next_mmap ? next_mmap : mmap64)(address, length, protection, flags, file, offset);
}

/* A process that yields is probably waiting for the card, which shares its cores. */
int model_sched_yield(void)
{
    devices_wake_card();
    return NEXT(sched_yield)();
}
