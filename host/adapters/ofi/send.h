/* An endpoint's sending calls: fi_tsend(), fi_send() and their variants. */
#ifndef WEIR_OFI_SEND_H
#define WEIR_OFI_SEND_H

#include "endpoint_state.h"

ssize_t inject_tagged_data(struct fid_ep *handle, const void *buffer, size_t length, uint64_t data,
                           fi_addr_t address, uint64_t tag);
ssize_t inject_tagged(struct fid_ep *handle, const void *buffer, size_t length, fi_addr_t address,
                      uint64_t tag);
ssize_t send_tagged_data(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                         uint64_t data, fi_addr_t address, uint64_t tag, void *context);
ssize_t send_tagged(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                    fi_addr_t address, uint64_t tag, void *context);
ssize_t send_tagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                           size_t count, fi_addr_t address, uint64_t tag, void *context);
ssize_t send_tagged_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                            uint64_t flags);
ssize_t inject_untagged_data(struct fid_ep *handle, const void *buffer, size_t length,
                             uint64_t data, fi_addr_t address);
ssize_t inject_untagged(struct fid_ep *handle, const void *buffer, size_t length,
                        fi_addr_t address);
ssize_t send_untagged_data(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                           uint64_t data, fi_addr_t address, void *context);
ssize_t send_untagged(struct fid_ep *handle, const void *buffer, size_t length, void *region,
                      fi_addr_t address, void *context);
ssize_t send_untagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                             size_t count, fi_addr_t address, void *context);
ssize_t send_untagged_message(struct fid_ep *handle, const struct fi_msg *message, uint64_t flags);

#endif
