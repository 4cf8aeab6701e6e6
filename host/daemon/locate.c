#include "host/daemon/locate.h"

#include "host/base/error.h"

int daemon_locate(const char *place, struct daemon_contacts *contacts)
{
    (void)place;
    (void)contacts;
    return FAIL(WEIR_EINVAL, "this build has no weir-dpu; use --engine embedded or rtl");
}
