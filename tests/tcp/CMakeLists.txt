weir_unit_test(emulation emulation.c)
