weir_test_program(collective-simulation simulation.c example.c world.c world_run.c)
target_link_libraries(test-collective-simulation PRIVATE weir_test_job weir_checked)
weir_test(collective-simulation unit $<TARGET_FILE:test-collective-simulation>)

weir_test_program(collective-running
    running.c running_failures.c running_progress.c running_teams.c)
target_link_libraries(test-collective-running PRIVATE weir_test_job weir_checked)
set(running $<TARGET_FILE:test-collective-running> --capacities default)
weir_test(collective-running-threads unit ${running} --threads)
weir_test(collective-running system ${running})
