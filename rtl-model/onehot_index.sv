// The position of the only set bit, or 0 if none is set.
module onehot_index #(
    parameter int WIDTH = 4
) (
    input  logic [        WIDTH-1:0] onehot,
    output logic [$clog2(WIDTH)-1:0] index
);

  function automatic logic [WIDTH-1:0] positions_with(input int digit);
    for (int position = 0; position < WIDTH; position++) begin
      positions_with[position] = ((position >> digit) & 1) != 0;
    end
  endfunction

  for (genvar digit = 0; digit < $clog2(WIDTH); digit++) begin : digits
    localparam logic [WIDTH-1:0] POSITIONS = positions_with(digit);
    assign index[digit] = |(onehot & POSITIONS);
  end

endmodule
