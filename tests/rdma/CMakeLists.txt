if(NOT TARGET weir_rdma OR NOT TARGET with-mlx5-model)
    return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)

add_library(weir_test_rdma STATIC rig.c)
target_link_libraries(weir_test_rdma PUBLIC mlx5_model_counts weir_checked PkgConfig::CMOCKA)
weir_test_program(rdma main.c opening.c handshake.c credits.c faults.c fabric.c patience.c xrc.c
                  entries.c)
weir_test_program(rdma-landing landing.c)
target_link_libraries(test-rdma PRIVATE weir_test_rdma)
target_link_options(test-rdma PRIVATE LINKER:--wrap=ibv_reg_mr_iova2)
target_link_libraries(test-rdma-landing PRIVATE weir_test_rdma)
add_library(weir_test_crowd STATIC crowd.c)
target_link_libraries(weir_test_crowd PUBLIC weir_checked)
weir_test_program(rdma-flood flood.c)
target_link_libraries(test-rdma-flood PRIVATE weir_test_crowd mlx5_model_counts)
add_executable(test-rdma-selftest selftest.c)
target_link_libraries(test-rdma-selftest PRIVATE weir_selftest PkgConfig::CMOCKA)
set_target_properties(test-rdma-selftest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

set(model $<TARGET_FILE:with-mlx5-model>)
weir_test(rdma-verbs system ${model} $<TARGET_FILE:test-rdma> verbs)
weir_test(rdma-mlx5 system ${model} $<TARGET_FILE:test-rdma> mlx5)
weir_test(rdma-patience system ${model} $<TARGET_FILE:test-rdma> patience)
weir_test(rdma-flood-rank system ${model} $<TARGET_FILE:test-rdma-flood> mlx5 rank 256 64)
weir_test(rdma-flood-server system env MLX5_MODEL_LINK=roce
          ${model} $<TARGET_FILE:test-rdma-flood> mlx5 server 256 64)
weir_test(rdma-flood-verbs system ${model} $<TARGET_FILE:test-rdma-flood> verbs rank 256 64)
weir_test(rdma-landing system ${model} $<TARGET_FILE:test-rdma-landing>)
weir_test(rdma-selftest system ${model} $<TARGET_FILE:test-rdma-selftest>)
set(daemon)
if(TARGET weir-dpu)
    set(daemon $<TARGET_FILE:weir-dpu-checked>)
    weir_test_program(rdma-ranks ranks.c ../dpu/daemon.c)
    target_link_libraries(test-rdma-ranks PRIVATE mlx5_model_counts weir_test_memory)
    target_link_options(test-rdma-ranks PRIVATE LINKER:--wrap=rdma_send)
    weir_test(rdma-ranks system ${model} $<TARGET_FILE:test-rdma-ranks> ${daemon})
endif()
weir_test(rdma-info system ${CMAKE_CURRENT_SOURCE_DIR}/info $<TARGET_FILE:weir-command> ${model} ${daemon})

# The transport suite. Ten seconds of silence are spared it: rdma-* test that with a faster clock.
set(suite $<TARGET_FILE:test-transport> --light --except death_before_contact)
weir_test(transport-mlx5 system env MLX5_MODEL_REUSE=1 MLX5_MODEL_QUEUE_PAIR_US=100
          ${model} ${suite} mlx5)
# The other paths, on a poor fabric: verbs talks to mlx5 without XRC, over RoCE that loses datagrams.
weir_test(transport-verbs system ${CMAKE_COMMAND} -E env MLX5_MODEL_LINK=roce MLX5_MODEL_XRC=0
          MLX5_MODEL_MAX_MESSAGE=262144 MLX5_MODEL_DROP_UD_PERCENT=10 ${model} ${suite} verbs mlx5)

weir_test(conformance-mlx5 system ${model} env WEIR_TRANSPORT=mlx5 WEIR_TUPLE_THRESHOLD=0
          $<TARGET_FILE:test-conformance> --capacities 4 --divide 4 --except dead_before_first_contact)

weir_guest_command(transport-rxe ${suite} verbs:rxe0 verbs:rxe1)
weir_guest_command(self-test-rxe prlimit --memlock=8388608 ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user
                   $<TARGET_FILE:weir-command> info --self-test)

weir_need_open_mpi("the MPI tests over RDMA")

foreach(group mlx5 verbs tupleq hosts)
    weir_test(mpi-rdma-${group} mpi ${MPI_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py
              ${PROJECT_BINARY_DIR} ${group})
endforeach()

# The harness compiles patterns.c itself. This target is for the linters.
add_library(rdma_patterns OBJECT patterns.c)
target_include_directories(rdma_patterns PRIVATE ${PROJECT_SOURCE_DIR}/tests/mpi/programs)
target_link_libraries(rdma_patterns PRIVATE PkgConfig::OPEN_MPI)

add_executable(rdma-matchcheck ${PROJECT_SOURCE_DIR}/tests/mpi/programs/matchcheck.c)
target_link_libraries(rdma-matchcheck PRIVATE PkgConfig::OPEN_MPI)
set_target_properties(rdma-matchcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
weir_guest_command(matchcheck-rxe ${CMAKE_CURRENT_SOURCE_DIR}/guest-matchcheck
                   $<TARGET_FILE:weir-command> $<TARGET_FILE:rdma-matchcheck>)
