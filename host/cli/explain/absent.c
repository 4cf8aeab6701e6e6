#include "host/cli/complain.h"
#include "host/cli/explain/statistics.h"

bool statistics_load(struct statistics *statistics, const char *path)
{
    *statistics = (struct statistics){0};
    complain("this build of Weir cannot read %s: install libjson-c-dev and build it again", path);
    return false;
}
