weir_test_program(collective-simulation simulation.c example.c world.c world_run.c)
target_link_libraries(test-collective-simulation PRIVATE weir_test_job weir_checked)
weir_test(collective-simulation unit $<TARGET_FILE:test-collective-simulation>)
