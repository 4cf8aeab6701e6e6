/* The main thread's life: it answers callers, signals and the watchdog, and decides when to stop.
 */
#ifndef WEIR_DPU_SUPERVISE_H
#define WEIR_DPU_SUPERVISE_H

#include "dpu/control.h"

/*
 * Returns once the daemon has drained, or with an error once a device has failed. `signals` is a
 * signalfd for the signals that stop it.
 */
int supervise(struct lcores *lcores, struct control *control, int signals);

#endif
