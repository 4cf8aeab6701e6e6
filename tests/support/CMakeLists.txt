add_library(weir_test_support STATIC seed.c)
