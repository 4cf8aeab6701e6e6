/*
 * Whether a program may pass GPU memory to MPI. Weir reads and writes buffers with the processor,
 * so it leaves such a job to the library. Nothing here loads a driver or opens a device.
 */
#ifndef WEIR_PLUGIN_GPU_H
#define WEIR_PLUGIN_GPU_H

/* The functions take and give sets of these. */
enum gpu_kind { GPU_CUDA = 1, GPU_ROCM = 2, GPU_LEVEL_ZERO = 4, GPU_ANY = 7 };

/* The kinds that this host has, of those asked for. */
unsigned gpu_kinds_present(unsigned kinds);

/* Those that the library says it accepts. `find` is for a library that was loaded privately. */
unsigned gpu_kinds_of_library(unsigned kinds, void *(*find)(const char *name));

/* Those that a variable has switched on, in a library that has no call to ask. */
unsigned gpu_kinds_of_environment(void);

/* One rank calls this for the job. */
void gpu_say_declined(void);

#endif
