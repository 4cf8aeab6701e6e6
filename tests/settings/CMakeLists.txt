weir_unit_test(settings settings.c)
