/*
 * The shim exports the calls of the newest standard, but a library may be older. Programs that run
 * on any library, such as mpi4py, ask whether a call exists: by a weak reference, or by dlsym().
 * They must get the answer that they would without the shim.
 */
#ifndef WEIR_LAYER_EXPORTS_H
#define WEIR_LAYER_EXPORTS_H

/*
 * Clears the weak references that have been bound to a call which nothing behind the shim has. Once
 * an MPI library is in sight, it also takes those calls out of the shim's symbol table.
 */
void exports_withdraw_missing(void);

#endif
