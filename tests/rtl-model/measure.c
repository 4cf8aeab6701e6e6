/* Prints what an insert and a match cost over the RTL table, in cycles and in simulator time. */
#include <stdio.h>
#include <weir.h>

#include "host/base/base.h"
#include "rtl-model/loader.h"

enum { ROUNDS = 200000, LEAST_DEPTH = 2 };

/* Keeps `held` receives listed, matching each in turn and posting it again. */
static int measure(uint32_t depth, uint32_t held)
{
    struct rtl_table *table;
    if (rtl_open(depth, depth, NULL, &table) < 0)
        return -1;
    const struct match_list list = rtl_posted(table);
    for (uint64_t i = 0; i < held; i++)
        list.ops->insert(list.state, &(struct match_entry){i, 0, 1, i});

    uint64_t matches = 0;
    const uint64_t start = now_ns();
    for (uint64_t i = 0; i < ROUNDS; i++) {
        struct match_entry entry = {i % held, 0, 1, 0};
        if (list.ops->take(list.state, &entry, &entry)) {
            list.ops->insert(list.state, &entry);
            matches++;
        }
    }
    const double elapsed = (double)(now_ns() - start);
    const double cycles = (double)(rtl_cycles(table) - held);
    printf("depth %u, holding %u: %.2f cycles and %.0f ns a match and insert, %.2f M cycles/s\n",
           depth, held, cycles / (double)matches, elapsed / (double)matches,
           cycles / elapsed * 1e3);
    rtl_close(table);
    return 0;
}

int main(void)
{
    uint32_t depth;
    if (rtl_depth(&depth) < 0 || measure(depth, LEAST_DEPTH) < 0 || measure(depth, depth) < 0) {
        fprintf(stderr, "%s\n", weir_last_error());
        return 1;
    }
    return 0;
}
