weir_test_program(collective-simulation simulation.c example.c world.c world_run.c)
target_link_libraries(test-collective-simulation PRIVATE weir_test_job weir_checked)
weir_test(collective-simulation unit $<TARGET_FILE:test-collective-simulation>)

weir_test_program(collective-running
    running.c running_failures.c running_progress.c running_teams.c)
target_link_libraries(test-collective-running PRIVATE weir_test_job weir_checked)
set(running $<TARGET_FILE:test-collective-running> --capacities default)
weir_test(collective-running-threads unit ${running} --threads)
weir_test(collective-running system ${running})

weir_test_program(collective-checker checker.c example.c placed.c)
target_link_libraries(test-collective-checker PRIVATE weir_test_job weir_checked)
target_link_options(test-collective-checker PRIVATE LINKER:--wrap=shm_node,--wrap=shm_would_stream
    LINKER:--wrap=idle_is_taking_turns)
set(checker $<TARGET_FILE:test-collective-checker> --capacities default)
weir_test(collective-checker-threads unit ${checker} --threads --divide 6 ranks_[1-4])
weir_test(collective-checker system ${checker} --divide 2)
if(TARGET weir_tcp)
    weir_test(collective-checker-nodes system ${checker} --divide 2 nodes_*)
    weir_test(collective-checker-tcp system env WEIR_TRANSPORT=tcp ${checker} --divide 6 ranks_*)
    # Only shared memory lets one rank do the steps of another.
    weir_test(collective-running-tcp system env WEIR_TRANSPORT=tcp ${running}
              --except a_waiting_rank_does_the_steps)
endif()
if(TARGET weir-rtl)
    add_dependencies(test-collective-checker weir-rtl)
    weir_test(collective-checker-rtl system env WEIR_ENGINE=rtl ${checker} --divide 10 ranks_*)
endif()
if(TARGET weir-dpu)
    weir_test(collective-checker-dpu system $<TARGET_FILE:weir-command> run --engine dpu
              --dpu-fallback off -- ${checker} --divide 10 ranks_*)
endif()
if(TARGET weir_rdma)
    weir_test(collective-checker-mlx5 system ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-mlx5-model
              env WEIR_TRANSPORT=mlx5 ${checker} --divide 10 ranks_*)
endif()
