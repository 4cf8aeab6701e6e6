// Runs match_list beside a plain queue that serves one request at a time, from its head. Every
// input is free, so the assertions cover all requests, stalls and resets. See ./prove.
module match_proof #(
    parameter int DEPTH = 4,
    parameter bit HOLDS_KEYS = 1
) (
    input logic                  clock,
    input logic                  reset,
    input logic                  request_valid,
    input match_pkg::operation_t request_operation,
    input match_pkg::entry_t     request_entry,
    input logic                  response_ready,

    // Wired to the inside of `list` by ./prove. Only the lemmas use them.
    input logic [DEPTH-1:0] live,
    input logic [DEPTH-1:0] oldest,
    input logic [$clog2(DEPTH)*DEPTH-1:0] planes,
    input logic [$clog2(DEPTH)-1:0] count,
    input logic [4*`MATCH_WORD_BITS*DEPTH-1:0] slots,
    input logic                           choosing,
    input logic                           removing
);

  localparam int DIGITS = $clog2(DEPTH);
  localparam int WORD = `MATCH_WORD_BITS, ENTRY = 4 * WORD;
  localparam int TAG = 0, IGNORE = WORD, SOURCE = 2 * WORD;
  // A list of headers keeps no ignore mask.
  localparam logic [ENTRY-1:0] HELD = {{2 * WORD{1'b1}}, {WORD{HOLDS_KEYS}}, {WORD{1'b1}}};

  logic request_ready, response_valid, response_found;
  match_pkg::entry_t response_entry;

  match_list #(
      .DEPTH(DEPTH),
      .HOLDS_KEYS(HOLDS_KEYS)
  ) list (
      .*
  );

  // The specification. `accepts` is match_accepts() of engine/table.h.

  function automatic logic accepts(input logic [ENTRY-1:0] key, input logic [ENTRY-1:0] header);
    accepts = ((key[TAG+:WORD] ^ header[TAG+:WORD]) & ~key[IGNORE+:WORD]) == 0 &&
        (key[SOURCE+:WORD] == 0 || key[SOURCE+:WORD] == header[SOURCE+:WORD]);
  endfunction

  function automatic logic wanted(input logic [ENTRY-1:0] entry);
    case (request_operation)
      match_pkg::TAKE, match_pkg::PEEK:
      wanted = HOLDS_KEYS ? accepts(entry, request_entry) : accepts(request_entry, entry);
      match_pkg::CANCEL: wanted = entry == request_entry;
      default: wanted = request_operation == match_pkg::EVICT;
    endcase
  endfunction

  logic [ENTRY*DEPTH-1:0] queue, shortened;  // oldest first
  logic [DIGITS:0] length;
  logic [ENTRY-1:0] answer, first_answer, second_answer;
  logic found, first_found, second_found, first_valid, second_valid;
  logic accepted, inserting, flowing;

  assign accepted  = request_valid && request_ready;
  assign inserting = request_operation == match_pkg::INSERT;
  assign flowing   = !second_valid || response_ready;

  always_comb begin
    found = 1'b0;
    answer = '0;
    shortened = queue;
    for (int i = 0; i < DEPTH; i++) begin
      if (!found && i < length && wanted(queue[ENTRY*i+:ENTRY] & HELD)) begin
        found  = 1'b1;
        answer = queue[ENTRY*i+:ENTRY] & HELD;
      end
      if (found) shortened[ENTRY*i+:ENTRY] = queue[ENTRY*((i+1)%DEPTH)+:ENTRY];
    end
  end

  always_ff @(posedge clock) begin
    if (accepted && inserting) begin
      for (int i = 0; i < DEPTH; i++) if (i == length) queue[ENTRY*i+:ENTRY] <= request_entry;
      length <= length + 1;
    end else if (accepted && found && request_operation != match_pkg::PEEK) begin
      queue  <= shortened;
      length <= length - 1;
    end
    if (flowing) begin
      {first_valid, first_found, first_answer} <= {accepted && !inserting, found, answer};
      {second_valid, second_found, second_answer} <= {first_valid, first_found, first_answer};
    end
    if (reset) {length, first_valid, second_valid} <= '0;
  end

  // All other state is arbitrary at the start, and nothing is claimed until the first reset.
  logic was_reset = 1'b0;
  always_ff @(posedge clock) if (reset) was_reset <= 1'b1;
  `define CLAIM(condition) assert (!was_reset || (condition))

  // The theorem: the responses are the queue's, two cycles on, and no search is ever kept waiting.
  always_comb begin
    `CLAIM(response_valid == second_valid);
    if (response_valid) `CLAIM(response_found == second_found);
    if (response_valid && response_found) `CLAIM(response_entry == second_answer);
    if (!reset && flowing && !inserting) `CLAIM(request_ready);
    if (accepted && inserting) `CLAIM(length < DEPTH);
  end

`ifdef LEMMAS
  // What makes the theorem inductive: the ranks number the live slots, and once the request in the
  // second stage is done, the slots in order of rank are the queue.

  function automatic logic [DIGITS-1:0] rank(input int slot);
    for (int digit = 0; digit < DIGITS; digit++) rank[digit] = planes[digit*DEPTH+slot];
  endfunction

  logic [DEPTH-1:0] leaving;
  logic [DIGITS:0] alive, place;
  assign leaving = removing ? oldest : '0;

  always_comb begin
    alive = '0;
    for (int i = 0; i < DEPTH; i++) alive = alive + live[i];
    `CLAIM(count == alive[DIGITS-1:0]);
    `CLAIM(length == alive - (leaving != 0));
    `CLAIM(choosing == first_valid);
    if (choosing) `CLAIM(first_found == (oldest != 0));
    for (int i = 0; i < DEPTH; i++) begin
      place = rank(i);
      for (int j = 0; j < DEPTH; j++) begin
        if (live[i] && live[j] && i < j) `CLAIM(rank(i) != rank(j));
        if (leaving[j] && rank(j) < rank(i)) place = rank(i) - 1;
      end
      if (live[i]) `CLAIM(rank(i) < alive);
      if (oldest[i]) `CLAIM(first_answer == (slots[ENTRY*i+:ENTRY] & HELD));
      for (int j = 0; j < DEPTH; j++) begin
        if (live[i] && !leaving[i] && place == j)
          `CLAIM((queue[ENTRY*j+:ENTRY] & HELD) == (slots[ENTRY*i+:ENTRY] & HELD));
      end
    end
  end
`endif

endmodule
