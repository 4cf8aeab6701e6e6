weir_unit_test(engine-hashed hashed.c)
weir_unit_test(engine-protocol protocol.c)
weir_unit_test(engine-reduce reduce.c)
target_link_libraries(test-engine-reduce PRIVATE m)
