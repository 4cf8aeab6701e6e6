// What crosses the ports of a match list. ports.h repeats the operations for the driver.
package match_pkg;

  // Bit for bit, struct match_entry of engine/table.h on a little-endian host.
  typedef struct packed {
    logic [63:0] cookie;
    logic [63:0] source;  // in a key, 0 accepts any source
    logic [63:0] ignore;
    logic [63:0] tag;
  } entry_t;

  typedef logic [2:0] operation_t;  // a code that is not listed finds nothing

  localparam operation_t INSERT = 0;  // append the entry; the only request with no response
  localparam operation_t TAKE = 1;  // remove the oldest match
  localparam operation_t PEEK = 2;  // report the oldest match
  localparam operation_t CANCEL = 3;  // remove the entry that is equal in every field
  localparam operation_t EVICT = 4;  // remove the oldest entry

endpackage
