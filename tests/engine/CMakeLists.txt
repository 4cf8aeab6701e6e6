weir_unit_test(engine-hashed hashed.c)
weir_unit_test(engine-protocol protocol.c)
