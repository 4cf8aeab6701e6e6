#ifndef WEIR_BASE_RANDOM_H
#define WEIR_BASE_RANDOM_H

#include <stdint.h>

/* A number that cannot be guessed, and is never zero. */
uint64_t random_word(void);

#endif
