#include "device.h"

#include "../client.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_DEVICES = 256 };

/* Nothing tells this library of a close, so a slot counts only while its descriptor still leads
 * to the same socket. */
struct device {
    _Atomic int file;
    _Atomic ino_t inode;
    struct doorbells *bells; /* stays mapped when the slot is used again */
    pthread_mutex_t calling;
    pid_t opener;
    bool in_first_namespace;
};

static struct device devices[MAX_DEVICES];
/* Raised once a slot is filled; pairs with the loads in device_of and devices_wake_card. */
static atomic_int device_count;
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;

static ino_t socket_inode(int file)
{
    struct stat status;
    int error = errno;
    bool is_socket = !fstatat(file, "", &status, AT_EMPTY_PATH) && S_ISSOCK(status.st_mode);
    errno = error;
    return is_socket ? status.st_ino : 0;
}

static bool is_open(struct device *device)
{
    return socket_inode(device->file) == device->inode;
}

struct device *device_of(int file)
{
    for (int i = 0; i < device_count; i++)
        if (devices[i].file == file && is_open(&devices[i]))
            return &devices[i];
    return NULL;
}

static void *map_doorbells(int card, void *address, size_t length, int flags, off_t offset)
{
    struct reply reply;
    int file;
    if (card_call(card, &(struct call){.kind = CALL_DOORBELLS}, 0, &reply, &file) < 0)
        return MAP_FAILED;
    void *mapped = mmap(address, length, PROT_READ | PROT_WRITE, flags, file, offset);
    close(file);
    return mapped;
}

/* Capabilities held in any other user namespace do not lift the limit on locked memory. */
static bool in_first_user_namespace(void)
{
    char map[64] = "";
    int file = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return true;
    bool whole = read(file, map, sizeof map - 1) > 0 && strstr(map, "4294967295");
    close(file);
    return whole;
}

static bool add_device(int card)
{
    int index = 0;
    while (index < device_count && is_open(&devices[index]))
        index++;
    if (index == MAX_DEVICES) {
        errno = EMFILE;
        return false;
    }
    struct device *device = &devices[index];
    void *bells = map_doorbells(card, device->bells, sizeof *device->bells,
                                MAP_SHARED | (device->bells ? MAP_FIXED : 0), 0);
    if (bells == MAP_FAILED)
        return false;
    if (!device->bells)
        device->bells = bells;
    pthread_mutex_init(&device->calling, NULL);
    device->opener = getpid();
    device->in_first_namespace = in_first_user_namespace();
    device->inode = socket_inode(card);
    device->file = card;
    if (index == device_count)
        device_count++;
    return true;
}

int device_open(void)
{
    int card = card_connect();
    if (card < 0)
        return -1;
    pthread_mutex_lock(&opening);
    bool added = add_device(card);
    pthread_mutex_unlock(&opening);
    if (!added)
        close(card);
    return added ? card : -1;
}

static uint64_t lock_limit(const struct device *device)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[2] = {0};
    struct rlimit limit;
    syscall(SYS_capget, &header, held);
    bool exempt = device->in_first_namespace && held[0].effective & 1U << CAP_IPC_LOCK;
    return exempt || getrlimit(RLIMIT_MEMLOCK, &limit) ? UINT64_MAX : limit.rlim_cur;
}

/* Pinning makes pages present, and fails on those that are unmapped or forbid the access. */
static bool fault_in(const struct ib_uverbs_reg_mr *region)
{
    uint64_t skipped = region->start % PAGE_BYTES;
    bool writes = region->access_flags & IBV_ACCESS_LOCAL_WRITE;
    return !syscall(SYS_madvise, region->start - skipped, region->length + skipped,
                    writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

/* A system call is not a cancellation point half-way, so neither is this. */
static ssize_t call_alone(struct device *device, const struct call *call, size_t length,
                          struct reply *reply, int *file)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&device->calling);
    ssize_t result = card_call(device->file, call, length, reply, file);
    pthread_mutex_unlock(&device->calling);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}

ssize_t device_write(struct device *device, const void *command, size_t length)
{
    uint64_t start = now_ns();
    struct call call = {.kind = CALL_COMMAND, .lock_limit = lock_limit(device)};
    /* The kernel, too, refuses commands from a child that inherited the file. */
    if (device->opener != getpid() || length > sizeof call.body) {
        errno = length > sizeof call.body ? EINVAL : EACCES;
        return -1;
    }
    memcpy(call.body, command, length);
    const struct ib_uverbs_cmd_hdr *header = (const void *)call.body;
    if (header->command == IB_USER_VERBS_CMD_REG_MR)
        call.pages_missing = !fault_in((const void *)(header + 1));

    struct reply reply = {.cost_ns = 0};
    int file;
    ssize_t reply_length = call_alone(device, &call, length, &reply, &file);
    while (now_ns() - start < reply.cost_ns)
        continue; /* a call that is slow keeps the caller's core busy, even if it fails */
    if (reply_length < 0)
        return -1;
    if (file >= 0) /* both responses that name a file start with it */
        memcpy(reply.body, &file, sizeof file);
    if (reply_length)
        memcpy((void *)(uintptr_t)reply.address, reply.body, (size_t)reply_length);
    return (ssize_t)length;
}

/* The caller sleeps while the firmware works. */
int device_ioctl(struct device *device, struct ib_uverbs_ioctl_hdr *method)
{
    struct call call = {.kind = CALL_IOCTL, .lock_limit = lock_limit(device)};
    struct reply reply = {0};
    int file;
    if (device->opener != getpid() || method->length > sizeof reply.body) {
        errno = method->length > sizeof reply.body ? EINVAL : EACCES;
        return -1;
    }
    memcpy(call.body, method, method->length);
    ssize_t length = call_alone(device, &call, method->length, &reply, &file);
    int error = errno;
    if (reply.cost_ns)
        usleep(reply.cost_ns / 1000);
    if (length > 0)
        memcpy(method, reply.body, (size_t)length);
    errno = error;
    return length < 0 ? -1 : 0;
}

void *device_map(struct device *device, void *address, size_t length, int flags, off_t offset)
{
    /* Above the page's index, the offset says how to cache it: regular, combining or not at all. */
    off_t page = offset / PAGE_BYTES % 256, kind = offset / PAGE_BYTES / 256;
    if (length != PAGE_BYTES || page >= REGISTERS / 2 || kind == 1 ||
        (kind > 3 && kind != DYNAMIC_MAPPING)) {
        errno = EINVAL;
        return MAP_FAILED;
    }
    pthread_mutex_lock(&device->calling);
    void *mapped = map_doorbells(device->file, address, length, flags, page * PAGE_BYTES);
    pthread_mutex_unlock(&device->calling);
    return mapped;
}

static bool any_rung(struct doorbells *bells)
{
    uint64_t rung = *arm_register(bells);
    for (int index = 0; index < REGISTERS; index++)
        rung |= *register_half(bells, index, 0) | *register_half(bells, index, 1);
    return rung;
}

void devices_wake_card(void)
{
    static const struct call wake = {.kind = CALL_WAKE};
    for (int i = 0; i < device_count; i++) {
        struct doorbells *bells = devices[i].bells;
        if (bells->card_sleeps && any_rung(bells) && atomic_exchange(&bells->card_sleeps, false) &&
            is_open(&devices[i]))
            send(devices[i].file, &wake, offsetof(struct call, body), MSG_NOSIGNAL | MSG_DONTWAIT);
    }
}
