/* The plain-verbs suite, which must pass alike on the model and on soft-RoCE. */
#ifndef MLX5_MODEL_BEHAVIOUR_H
#define MLX5_MODEL_BEHAVIOUR_H

int run_transfer_tests(void);
int run_error_tests(void);

#endif
