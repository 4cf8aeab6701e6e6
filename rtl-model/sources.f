match_pkg.sv
onehot_index.sv
match_store.sv
match_order.sv
match_list.sv
match_unit.sv
