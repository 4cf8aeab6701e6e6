/* The device files that this process has open. Each is a connection to the card. */
#ifndef MLX5_MODEL_DEVICE_H
#define MLX5_MODEL_DEVICE_H

#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/types.h>

struct device;

int device_open(void);

/* The device behind a descriptor, or NULL. Safe in a signal handler, and keeps errno. */
struct device *device_of(int file);

ssize_t device_write(struct device *device, const void *command, size_t length);
int device_ioctl(struct device *device, struct ib_uverbs_ioctl_hdr *method);
void *device_map(struct device *device, void *address, size_t length, int flags, off_t offset);

/* Wakes the card if it sleeps on a doorbell that this process has rung. */
void devices_wake_card(void);

#endif
