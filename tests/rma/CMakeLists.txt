include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)
set(plain ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user)

weir_test_program(rma suite.c job.c regions.c windows.c endings.c causes.c epochs.c firehose.c
                  patience.c team.c modes.c locks.c flavors.c)
set(suite $<TARGET_FILE:test-rma>)

weir_test(rma-shm unit ${suite} --light "!(firehose-*|count-*|epochs-*|modes-*|team-*)" transport=shm)
weir_test(rma-shm-epochs system ${suite} "@(epochs|count|window-early)-*" transport=shm)

set(team "@(modes|team)-*")
set(contended "@(modes-3|team-@(atomicity|exclusion|absent-target|holder-dies-allocated))")
set(isolated ${PROJECT_SOURCE_DIR}/tests/support/isolated)
weir_test(rma-team-shm system ${suite} --light ${team} transport=shm)
weir_test(rma-team-staged system ${suite} --light ${contended} transport=shm,single_copy=off)
weir_test(rma-team-tcp system ${isolated} ${suite} --light ${team} transport=tcp)
weir_test(rma-team-mixed system ${isolated} ${suite} --light ${contended}
    transport=auto transport=auto transport=tcp)
if(TARGET weir-dpu)
    weir_test(rma-team-dpu system $<TARGET_FILE:weir-command> run --engine dpu --dpu-fallback off --
        ${suite} --light "@(modes-3|team-exclusion)" transport=shm)
endif()
if(TARGET weir-rtl)
    weir_test(rma-team-rtl system ${suite} --light modes-2 transport=shm,engine=rtl)
endif()

# The firehose is for transports that pin.
if(TARGET weir_tcp)
    weir_test(rma-tcp system ${suite} --light "!(local-*|firehose-*|count-@(16|33|64))" transport=tcp)
endif()

weir_test_program(rma-ids id_table.c)
weir_test(rma-ids unit $<TARGET_FILE:test-rma-ids>)

if(NOT TARGET weir_rdma)
    return()
endif()

set(model ${plain} ${PROJECT_BINARY_DIR}/bin/with-mlx5-model ${suite} --light)
weir_test(rma-mlx5 system ${model}
    "!(local-*|team-*|count-@(16|33|64)|ending-death-6|firehose-@(death|ulimit))" transport=mlx5)
weir_test(rma-team-mlx5 system ${model} ${contended} transport=mlx5)
weir_test(rma-verbs system ${model} "@(epochs-3|modes-3|firehose-large|region-sizes)" transport=verbs)
# Ranks that have both transports meet in shared memory, and the third across the network.
weir_test(rma-mixed system ${model} "?(firehose-)epochs-?(overtake-)[345]"
    transport=auto transport=auto transport=mlx5)

weir_guest_command(rma ${plain} ${suite} --light
    "@(epochs-[235]|modes-3|region-sizes-pieces|ending-retired-key|firehose-@(moves|ulimit))"
    transport=verbs,device=rxe0 transport=verbs,device=rxe1)
