// The match table of one endpoint: two independent lists. match_list.sv describes the ports.
module match_unit #(
    parameter int DEPTH = 256
) (
    input logic clock,
    input logic reset,

    input  logic                  posted_request_valid,
    output logic                  posted_request_ready,
    input  match_pkg::operation_t posted_request_operation,
    input  match_pkg::entry_t     posted_request_entry,
    output logic                  posted_response_valid,
    input  logic                  posted_response_ready,
    output logic                  posted_response_found,
    output match_pkg::entry_t     posted_response_entry,

    input  logic                  unexpected_request_valid,
    output logic                  unexpected_request_ready,
    input  match_pkg::operation_t unexpected_request_operation,
    input  match_pkg::entry_t     unexpected_request_entry,
    output logic                  unexpected_response_valid,
    input  logic                  unexpected_response_ready,
    output logic                  unexpected_response_found,
    output match_pkg::entry_t     unexpected_response_entry,

    output logic [63:0] cycles  // since reset
);

  match_list #(
      .DEPTH(DEPTH),
      .HOLDS_KEYS(1)
  ) posted (
      .clock,
      .reset,
      .request_valid(posted_request_valid),
      .request_ready(posted_request_ready),
      .request_operation(posted_request_operation),
      .request_entry(posted_request_entry),
      .response_valid(posted_response_valid),
      .response_ready(posted_response_ready),
      .response_found(posted_response_found),
      .response_entry(posted_response_entry)
  );

  match_list #(
      .DEPTH(DEPTH),
      .HOLDS_KEYS(0)
  ) unexpected (
      .clock,
      .reset,
      .request_valid(unexpected_request_valid),
      .request_ready(unexpected_request_ready),
      .request_operation(unexpected_request_operation),
      .request_entry(unexpected_request_entry),
      .response_valid(unexpected_response_valid),
      .response_ready(unexpected_response_ready),
      .response_found(unexpected_response_found),
      .response_entry(unexpected_response_entry)
  );

  always_ff @(posedge clock) cycles <= reset ? '0 : cycles + 1;

endmodule
