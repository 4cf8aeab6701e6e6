/* The ports of a Verilated match_unit, in C++: for the plug-in, and for the testbench. */
#ifndef WEIR_RTL_MODEL_PORTS_H
#define WEIR_RTL_MODEL_PORTS_H

#include <cstring>

#include <verilated.h>

#include "engine/table.h"

/* As in match_pkg.sv. */
enum Operation : CData { INSERT, TAKE, PEEK, CANCEL, EVICT };

using EntryPort = VlWide<8>;
static_assert(sizeof(EntryPort) == sizeof(match_entry) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "entries cross the ports by memcpy");

struct ListPorts {
    CData &request_valid;
    const CData &request_ready;
    CData &request_operation;
    EntryPort &request_entry;
    const CData &response_valid;
    CData &response_ready;
    const CData &response_found;
    const EntryPort &response_entry;

    void offer(Operation operation, const match_entry &entry) const
    {
        request_valid = 1;
        request_operation = operation;
        std::memcpy(request_entry.data(), &entry, sizeof entry);
    }

    match_entry response() const
    {
        match_entry entry;
        std::memcpy(&entry, response_entry.data(), sizeof entry);
        return entry;
    }
};

/* `list` is posted or unexpected. */
#define LIST_PORTS(unit, list)                                                                     \
    (ListPorts{(unit).list##_request_valid, (unit).list##_request_ready,                           \
               (unit).list##_request_operation, (unit).list##_request_entry,                       \
               (unit).list##_response_valid, (unit).list##_response_ready,                         \
               (unit).list##_response_found, (unit).list##_response_entry})

#endif
