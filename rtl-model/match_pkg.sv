// What crosses the ports of a match list. ports.h repeats the operations for the driver.
package match_pkg;

  // Only the proof narrows the fields.
`ifdef MATCH_WORD_BITS
  typedef logic [`MATCH_WORD_BITS-1:0] word_t;
`else
  typedef logic [63:0] word_t;
`endif

  // Bit for bit, struct match_entry of engine/table.h on a little-endian host.
  typedef struct packed {
    word_t cookie;
    word_t source;  // in a key, 0 accepts any source
    word_t ignore;
    word_t tag;
  } entry_t;

  typedef logic [2:0] operation_t;  // a code that is not listed finds nothing

  localparam operation_t INSERT = 0;  // append the entry; the only request with no response
  localparam operation_t TAKE = 1;  // remove the oldest match
  localparam operation_t PEEK = 2;  // report the oldest match
  localparam operation_t CANCEL = 3;  // remove the entry that is equal in every field
  localparam operation_t EVICT = 4;  // remove the oldest entry

endpackage
