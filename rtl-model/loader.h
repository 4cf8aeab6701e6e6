/*
 * The RTL match unit as a table of the engine. The simulator is a plug-in, loaded on first use, so
 * that the library needs neither Verilator nor C++.
 *
 * Tables are independent. Each may be used from any thread, by one at a time, and only in the
 * process that opened it.
 */
#ifndef WEIR_RTL_MODEL_LOADER_H
#define WEIR_RTL_MODEL_LOADER_H

#include <stdint.h>

#include "engine/table.h"

struct rtl_table;

/* The entries that each list was built to hold. Fails, saying why, if the model is unavailable. */
int rtl_depth(uint32_t *depth);

/*
 * Opens an empty table. A capacity may be anything from 0 to the built depth. `waveform` names a
 * VCD file to write, which is complete after rtl_close(); NULL or "" writes none.
 */
int rtl_open(uint32_t posted, uint32_t unexpected, const char *waveform, struct rtl_table **table);

struct match_list rtl_posted(struct rtl_table *table);
struct match_list rtl_unexpected(struct rtl_table *table);

/* Clock cycles so far. The clock runs only during an operation on one of the lists. */
uint64_t rtl_cycles(const struct rtl_table *table);

/* Accepts NULL. */
void rtl_close(struct rtl_table *table);

#endif
