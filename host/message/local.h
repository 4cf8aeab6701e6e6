/* Matching with an engine in this process. */
#ifndef WEIR_MESSAGE_LOCAL_H
#define WEIR_MESSAGE_LOCAL_H

#include "engine/publisher.h"
#include "host/match/matcher.h"
#include "host/message/matching.h"

struct local_matching {
    struct matching base;
    struct matcher matcher;
    struct publisher publisher; /* wraps the posted list, if receives can be published */
};

extern const struct matching_ops local_matching_ops;

/* `local` starts as zeros but for its worker and `is_tagged`. Destroy it even after an error. */
int local_matching_open(struct local_matching *local, struct match_list posted,
                        struct match_list unexpected, bool publishes, struct counters *counters);

#endif
