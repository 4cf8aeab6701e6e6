/* An endpoint's receiving calls: fi_trecv(), fi_recv() and their variants, and fi_cancel(). */
#ifndef WEIR_OFI_RECEIVE_H
#define WEIR_OFI_RECEIVE_H

#include "endpoint_state.h"

ssize_t receive_tagged(struct fid_ep *handle, void *buffer, size_t length, void *region,
                       fi_addr_t address, uint64_t tag, uint64_t ignore, void *context);
ssize_t receive_tagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                              size_t count, fi_addr_t address, uint64_t tag, uint64_t ignore,
                              void *context);
ssize_t receive_tagged_message(struct fid_ep *handle, const struct fi_msg_tagged *message,
                               uint64_t flags);
ssize_t receive_untagged_message(struct fid_ep *handle, const struct fi_msg *message,
                                 uint64_t flags);
ssize_t receive_untagged_vector(struct fid_ep *handle, const struct iovec *pieces, void **regions,
                                size_t count, fi_addr_t address, void *context);
ssize_t receive_untagged(struct fid_ep *handle, void *buffer, size_t length, void *region,
                         fi_addr_t address, void *context);
ssize_t receive_cancel(struct fid *handle, void *context);

#endif
