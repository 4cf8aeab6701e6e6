// Which slots are live, and how old each is.
//
// A live slot's rank is the number of older entries, so the ranks are always 0 to count - 1 and
// never wrap. They are kept as planes: plane d holds digit d of every slot's rank. Each step below
// then treats all slots at once, with a few gates a slot, or a few machine words in a simulator.
module match_order #(
    parameter int DEPTH = 256
) (
    input logic clock,
    input logic reset,

    output logic [DEPTH-1:0] live,
    output logic             full,

    // `append` makes `vacant` the youngest. It may coincide with `remove`, but not with `full`.
    output logic [DEPTH-1:0] vacant,
    input  logic             append,

    // `oldest` is the oldest live slot among `hits`, or zero. `remove` requires that there is one.
    input  logic             choose,
    input  logic [DEPTH-1:0] hits,
    output logic [DEPTH-1:0] oldest,
    input  logic             remove
);

  localparam int DIGITS = $clog2(DEPTH);
  localparam logic [DEPTH-1:0] NONE = 0;

  logic [DIGITS*DEPTH-1:0] planes;
  logic [DIGITS-1:0] count;  // wraps only when the list is full, and no rank is then given out
  logic [DEPTH-1:0] younger;  // among the live slots, those that rank after `oldest`

  assign full   = &live;
  assign vacant = ~live & (live + 1);

  // From the top digit down: if any contender has a 0 there, those with a 1 drop out. `level` has
  // the slots, hit or not, that equal the winner so far; one that leaves it upwards is younger.
  logic [DEPTH-1:0] level, plane;
  always_comb begin
    {level, plane, oldest, younger} = {4{NONE}};
    if (choose) begin
      level = live;
      for (int digit = DIGITS - 1; digit >= 0; digit--) begin
        plane = planes[digit*DEPTH+:DEPTH];
        if ((level & hits & ~plane) != NONE) begin
          younger = younger | (level & plane);
          level   = level & ~plane;
        end else begin
          level = level & plane;
        end
      end
      oldest = level & hits;
    end
  end

  // Takes one from the rank of each slot in `lowered`, and gives `rank` to the slot in `added`.
  function automatic logic [DIGITS*DEPTH-1:0] reranked(
      input logic [DEPTH-1:0] lowered, input logic [DEPTH-1:0] added,
      input logic [DIGITS-1:0] rank);
    logic [DEPTH-1:0] borrow, digits;
    borrow = lowered;
    for (int digit = 0; digit < DIGITS; digit++) begin
      digits = planes[digit*DEPTH+:DEPTH] ^ borrow;
      borrow = borrow & digits;
      reranked[digit*DEPTH+:DEPTH] = rank[digit] ? digits | added : digits & ~added;
    end
  endfunction

  logic [DIGITS-1:0] remaining;
  assign remaining = count - DIGITS'(remove);

  always_ff @(posedge clock) begin
    if (append || remove) begin
      planes <= reranked(remove ? younger : NONE, append ? vacant : NONE, remaining);
      live   <= (live & ~(remove ? oldest : NONE)) | (append ? vacant : NONE);
      count  <= remaining + DIGITS'(append);
    end
    if (reset) begin
      live  <= NONE;
      count <= '0;
    end
  end

endmodule
