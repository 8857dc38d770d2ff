// A table is a wide constant, shifted right by whole entries. Yosys would build a barrel shifter
// as wide as the table and then prune it, which takes longer than all the rest of a proof.
(* techmap_celltype = "$shr" *)
module table_as_multiplexer #(
  parameter A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1, A_SIGNED = 0, B_SIGNED = 0,
  parameter [B_WIDTH-1:0] _TECHMAP_CONSTMSK_B_ = 0, _TECHMAP_CONSTVAL_B_ = 0
) (input [A_WIDTH-1:0] A, input [B_WIDTH-1:0] B, output [Y_WIDTH-1:0] Y);
  localparam ZEROS = $clog2(Y_WIDTH), ENTRY = 1 << ZEROS;
  localparam ALIGNED = (_TECHMAP_CONSTMSK_B_ & ~_TECHMAP_CONSTVAL_B_ & ENTRY - 1) === ENTRY - 1;
  generate
    if (!ALIGNED || A_SIGNED || B_WIDTH <= ZEROS || B_WIDTH > $clog2(A_WIDTH) + 1) begin
      wire _TECHMAP_FAIL_ = 1;
    end else begin
      wire [(1 << B_WIDTH)-1:0] entries = A;
      wire [ENTRY-1:0] entry;
      \$bmux #(.WIDTH(ENTRY), .S_WIDTH(B_WIDTH - ZEROS)) choice (
        .A(entries), .S(B[B_WIDTH-1:ZEROS]), .Y(entry)
      );
      assign Y = entry;
    end
  endgenerate
endmodule
