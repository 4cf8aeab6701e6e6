#ifndef WEIR_TESTS_DPU_FUZZ_H
#define WEIR_TESTS_DPU_FUZZ_H

#include "dpu/service.h"

/* libFuzzer's entry. It aborts if the service breaks a rule. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Over all inputs so far. */
const struct service_counts *fuzz_counts(void);

/* arena_start(), once. It leaves room for the engines of other tests. */
void fuzz_start_arena(void);

int run_stepped_tests(void);

#endif
