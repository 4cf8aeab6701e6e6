#include "host/adapters/layer/files.h"

#include "host/adapters/common/arity.h"
#include "host/adapters/layer/layer.h"

static atomic_bool has_started;

bool files_need_order(void)
{
    return OF_THIS_ABI(true, false, true) && has_started;
}

/* clang-format off */
#define NOTE(name, count) \
    ENTRY(name, PARAMETERS(count)) \
    { \
        has_started = true; \
        return (int)PASS_ON(library.calls[CALL_##name], count); \
    }

FILE_CALLS(NOTE)
/* clang-format on */
