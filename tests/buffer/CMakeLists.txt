weir_unit_test(buffer-layouts layouts.c)
