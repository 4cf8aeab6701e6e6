weir_unit_test(match-recovery recovery.c)
