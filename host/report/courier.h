/*
 * Carries an endpoint's events to one collector. The variable WEIR_COLLECTOR lists the contacts of
 * the collectors, joined by +. A contact is TOKEN/NAME, and then /PORT/ADDRESS/ADDRESS... if the
 * collector listens on the network. The word "progress" among them asks for the counters while the
 * job runs, too.
 */
#ifndef WEIR_REPORT_COURIER_H
#define WEIR_REPORT_COURIER_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "host/report/message.h"

#define COLLECTOR_VARIABLE "WEIR_COLLECTOR"
#define PROGRESS_WANTED "progress"

enum { COLLECTOR_NAME_LENGTH = 16, COLLECTOR_ADDRESSES = 16 };

/* An abstract socket reaches across mount namespaces, and a file across network namespaces. */
enum local_route { ROUTE_ABSTRACT, ROUTE_FILE, LOCAL_ROUTES };

socklen_t collector_local_address(struct sockaddr_un *address, const char *name,
                                  enum local_route route);

union network_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct courier {
    char token[TOKEN_LENGTH + 1];
    char name[COLLECTOR_NAME_LENGTH + 1];
    union network_address addresses[COLLECTOR_ADDRESSES];
    size_t address_count;
    int sockets[2]; /* for IPv4 and IPv6; -1 until needed */
};

/* False if the contact is malformed. */
bool courier_start(struct courier *courier, const char *contact, size_t length);

/*
 * Only a closing that goes over the network waits, briefly, for its acknowledgement. False if the
 * collector is known not to have been reached.
 */
bool courier_deliver(struct courier *courier, const struct event *event);

void courier_stop(struct courier *courier);

#endif
