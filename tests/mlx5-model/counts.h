/* For tests that run under with-mlx5-model: link mlx5_model_counts. */
#ifndef MLX5_MODEL_COUNTS_H
#define MLX5_MODEL_COUNTS_H

#include <stdbool.h>
#include <stdint.h>

/* The present value of a count that docs/testing.md lists, or -1 if no model is running. */
int64_t mlx5_model_count(const char *name);

/* Takes a host's port "down" or "up", gives it another "address", or has its card "reset". */
bool mlx5_model_event(int host, const char *what);

#endif
