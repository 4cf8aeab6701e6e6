if(NOT TARGET weir_rdma OR NOT TARGET with-mlx5-model)
    return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)

weir_test_program(rdma main.c rig.c opening.c handshake.c credits.c faults.c xrc.c entries.c)
target_link_libraries(test-rdma PRIVATE mlx5_model_counts)

set(model $<TARGET_FILE:with-mlx5-model>)
weir_test(rdma-verbs system ${model} $<TARGET_FILE:test-rdma> verbs)
weir_test(rdma-mlx5 system ${model} $<TARGET_FILE:test-rdma> mlx5)

# The transport suite. Ten seconds of silence are spared it: rdma-* test that with a faster clock.
set(suite $<TARGET_FILE:test-transport> --light --except death_before_contact)
weir_test(transport-mlx5 system ${model} ${suite} mlx5)
# The other paths, on a poor fabric: verbs talks to mlx5 without XRC, over RoCE that loses datagrams.
weir_test(transport-verbs system ${CMAKE_COMMAND} -E env MLX5_MODEL_LINK=roce MLX5_MODEL_XRC=0
          MLX5_MODEL_MAX_MESSAGE=65536 MLX5_MODEL_DROP_UD_PERCENT=10 ${model} ${suite} verbs mlx5)

weir_guest_command(transport-rxe ${suite} verbs:rxe0 verbs:rxe1)
weir_guest_command(self-test-rxe $<TARGET_FILE:weir-command> info --self-test)
