/* Opening, binding and closing endpoints. */
#ifndef WEIR_OFI_ENDPOINT_H
#define WEIR_OFI_ENDPOINT_H

#include "endpoint_state.h"

int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **result,
                  void *context);

#endif
