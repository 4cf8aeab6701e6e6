/* A queue that keeps its order. */
#include <stdlib.h>

#include "tests/match/world.h"

void wire_open(struct wire *wire)
{
    *wire = (struct wire){0, 0, malloc(WIRE_SIZE * sizeof *wire->packets)};
    if (!wire->packets)
        abort();
}

void wire_close(struct wire *wire)
{
    free(wire->packets);
}

struct packet *wire_at(struct wire *wire, unsigned number)
{
    return &wire->packets[number % WIRE_SIZE];
}

void wire_put(struct wire *wire, struct packet packet)
{
    if (wire->end - wire->first == WIRE_SIZE)
        abort();
    *wire_at(wire, wire->end++) = packet;
}

bool wire_take(struct wire *wire, struct packet *packet)
{
    if (wire->first == wire->end)
        return false;
    *packet = *wire_at(wire, wire->first++);
    return true;
}
