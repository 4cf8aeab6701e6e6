// One list, ordered by age. It accepts a request every cycle and responds two cycles later.
//
//   compare: every slot is compared with the request, or an insert is written
//   choose:  the oldest hit is read into the response and, unless peeked at, removed
//
// A search may hit a slot that the request ahead of it is removing. That slot is no longer live
// when the search chooses, and cannot be filled again until it has chosen, so nothing stalls.
module match_list #(
    parameter int DEPTH = 256,  // at least 2
    parameter bit HOLDS_KEYS = 1  // 1 for the posted list, 0 for the unexpected list
) (
    input logic clock,
    input logic reset,  // synchronous; empties the list

    // An insert is not accepted while the list is full.
    input  logic                  request_valid,
    output logic                  request_ready,
    input  match_pkg::operation_t request_operation,
    input  match_pkg::entry_t     request_entry,

    output logic              response_valid,
    input  logic              response_ready,
    output logic              response_found,
    output match_pkg::entry_t response_entry   // meaningful only if found
);

  logic [DEPTH-1:0] live, hits, vacant, oldest;
  logic [$clog2(DEPTH)-1:0] vacant_slot, oldest_slot;
  match_pkg::entry_t oldest_entry;
  logic full, advance, inserting, append, search, found;
  logic choosing, removing;  // the request in the second stage

  assign advance = !response_valid || response_ready;
  assign inserting = request_operation == match_pkg::INSERT;
  assign request_ready = !reset && advance && !(inserting && full);
  assign append = request_valid && request_ready && inserting;
  assign search = request_valid && request_ready && !inserting;
  assign found = |oldest;

  match_store #(
      .DEPTH(DEPTH),
      .HOLDS_KEYS(HOLDS_KEYS)
  ) store (
      .clock,
      .operation(request_operation),
      .entry(request_entry),
      .write(append),
      .write_slot(vacant_slot),
      .search,
      .live,
      .hits,
      .read_slot(oldest_slot),
      .read_entry(oldest_entry)
  );

  match_order #(
      .DEPTH(DEPTH)
  ) order (
      .clock,
      .reset,
      .live,
      .full,
      .vacant,
      .append,
      .choose(choosing),
      .hits,
      .oldest,
      .remove(advance && removing && found)
  );

  onehot_index #(
      .WIDTH(DEPTH)
  ) vacant_index (
      .onehot(vacant),
      .index (vacant_slot)
  );

  onehot_index #(
      .WIDTH(DEPTH)
  ) oldest_index (
      .onehot(oldest),
      .index (oldest_slot)
  );

  always_ff @(posedge clock) begin
    if (advance) begin
      choosing <= search;
      removing <= request_operation != match_pkg::PEEK;
      response_valid <= choosing;
      response_found <= found;
      if (found) response_entry <= oldest_entry;
    end
    if (reset) begin
      choosing <= 1'b0;
      response_valid <= 1'b0;
    end
  end

endmodule
