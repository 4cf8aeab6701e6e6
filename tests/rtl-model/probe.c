/* Prints the RTL model's depth, or why there is none. It is built as a program and as a library. */
#include <stdio.h>
#include <weir.h>

#include "rtl-model/loader.h"

__attribute__((visibility("default"))) int main(void)
{
    uint32_t depth;
    if (rtl_depth(&depth) < 0) {
        puts(weir_last_error());
        return 1;
    }
    printf("depth %u\n", depth);
    return 0;
}
