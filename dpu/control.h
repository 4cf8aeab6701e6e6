/*
 * The control sockets. Whoever connects is sent the daemon's state as of the last census, the
 * contacts of one lcore, and a ticket. Nothing is ever read as a command.
 */
#ifndef WEIR_DPU_CONTROL_H
#define WEIR_DPU_CONTROL_H

#include "dpu/lcores.h"

struct control {
    const struct options *options;
    int events; /* an epoll descriptor: readable when control_serve() has work */
    int listeners[MOST_PLACES];
    unsigned listener_count;
    unsigned holders; /* open connections to a private daemon */
    bool has_warned;
    bool was_held;
};

int control_open(struct control *control, const struct options *options);
/* False if it could not take a caller, and should be left alone for a while. */
bool control_serve(struct control *control, struct lcores *lcores);
void control_close(struct control *control);

/* Tells systemd of a change of state, if it is listening. */
void control_notify(const char *state);

#endif
