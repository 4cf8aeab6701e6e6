include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)
set(plain ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user)

weir_test_program(rma suite.c job.c regions.c windows.c endings.c causes.c epochs.c firehose.c
                  patience.c team.c modes.c locks.c flavors.c)
set(suite $<TARGET_FILE:test-rma>)

weir_test(rma-shm unit ${suite} --light "!(firehose-*|count-*|epochs-*|modes-*|team-*)" transport=shm)
weir_test(rma-shm-epochs system ${suite} "@(epochs|count|window-early)-*" transport=shm)

weir_test(rma-shm-team system ${suite} --light "@(modes|team)-*" transport=shm)

weir_test_program(rma-ids id_table.c)
weir_test(rma-ids unit $<TARGET_FILE:test-rma-ids>)

if(NOT TARGET weir_rdma)
    return()
endif()

set(model ${plain} ${PROJECT_BINARY_DIR}/bin/with-mlx5-model ${suite} --light)
weir_test(rma-mlx5 system ${model}
    "!(local-*|count-@(16|33|64)|ending-death-6|firehose-@(death|ulimit))" transport=mlx5)
weir_test(rma-verbs system ${model} "@(epochs-3|firehose-large|region-sizes)" transport=verbs)
# Ranks that have both transports meet in shared memory, and the third across the network.
weir_test(rma-mixed system ${model} "?(firehose-)epochs-?(overtake-)[345]"
    transport=auto transport=auto transport=mlx5)

weir_guest_command(rma ${plain} ${suite} --light
    "@(epochs-[235]|region-sizes-pieces|ending-retired-key|firehose-@(moves|ulimit))"
    transport=verbs,device=rxe0 transport=verbs,device=rxe1)
