weir_unit_test(match-recovery recovery.c)
weir_unit_test(match-abandon abandon.c)
