/* The front's life: when it spins, when it sleeps, and when it stops. */
#ifndef WEIR_DPU_LOOP_H
#define WEIR_DPU_LOOP_H

#include "dpu/control.h"

/* Returns once the daemon has drained. `signals` is a signalfd for the signals that stop it. */
void loop_run(struct service *service, struct control *control, int signals);

#endif
