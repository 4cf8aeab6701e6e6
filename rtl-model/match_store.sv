// The entries of one list, each with its own comparator. An entry never leaves its slot.
module match_store #(
    parameter int DEPTH = 256,
    parameter bit HOLDS_KEYS = 1  // keys searched with a header, or else headers searched with a key
) (
    input logic clock,

    input match_pkg::operation_t operation,
    input match_pkg::entry_t     entry,

    input logic                     write,
    input logic [$clog2(DEPTH)-1:0] write_slot,

    // One cycle after `search`, `hits` has the answer of each live slot. Other bits mean nothing.
    input  logic             search,
    input  logic [DEPTH-1:0] live,
    output logic [DEPTH-1:0] hits,

    input  logic [$clog2(DEPTH)-1:0] read_slot,
    output match_pkg::entry_t        read_entry
);

  // A bank with no live slot is not clocked, which also spares the simulator its comparisons.
  localparam int BANK = DEPTH % 8 == 0 ? 8 : 1;

  (* mem2reg *) match_pkg::word_t tags[DEPTH];
  (* mem2reg *) match_pkg::word_t ignores[DEPTH];
  (* mem2reg *) match_pkg::word_t sources[DEPTH];
  (* mem2reg *) match_pkg::word_t cookies[DEPTH];

  // Headers ignore no bit, so synthesis drops `ignores` from a list of headers.
  function automatic match_pkg::word_t held(input match_pkg::word_t ignore);
    held = HOLDS_KEYS ? ignore : '0;
  endfunction

  function automatic logic answers(input match_pkg::word_t tag, input match_pkg::word_t ignore,
                                   input match_pkg::word_t source, input match_pkg::word_t cookie);
    case (operation)
      match_pkg::EVICT: answers = 1'b1;
      match_pkg::CANCEL:
      answers = cookie == entry.cookie && tag == entry.tag && source == entry.source &&
          ignore == entry.ignore;
      match_pkg::TAKE, match_pkg::PEEK:
      answers = ((tag ^ entry.tag) & ~(HOLDS_KEYS ? ignore : entry.ignore)) == '0 &&
          (source == entry.source || (HOLDS_KEYS ? source : entry.source) == '0);
      default: answers = 1'b0;
    endcase
  endfunction

  always_ff @(posedge clock) begin
    if (search) begin
      for (int first = 0; first < DEPTH; first += BANK) begin
        if (live[first+:BANK] != '0) begin
          for (int i = 0; i < BANK; i++) begin
            hits[first+i] <=
                answers(tags[first+i], held(ignores[first+i]), sources[first+i], cookies[first+i]);
          end
        end
      end
    end
  end

  always_ff @(posedge clock) begin
    if (write) begin
      tags[write_slot] <= entry.tag;
      ignores[write_slot] <= entry.ignore;
      sources[write_slot] <= entry.source;
      cookies[write_slot] <= entry.cookie;
    end
  end

  assign read_entry = {
    cookies[read_slot], sources[read_slot], held(ignores[read_slot]), tags[read_slot]
  };

endmodule
