if(NOT TARGET weir-dpu)
    return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)

set(daemon $<TARGET_FILE:weir-dpu>)
weir_test_program(dpu daemon.c raw.c clients.c life.c)
weir_test(dpu-clients unit $<TARGET_FILE:test-dpu> ${daemon} clients)
weir_test(dpu-life system $<TARGET_FILE:test-dpu> ${daemon} life)
weir_unit_test(dpu-chance chance.c fuzz.c)
target_link_libraries(test-dpu-chance PRIVATE weir_service)

set(with ${CMAKE_CURRENT_SOURCE_DIR}/with-daemon)
set(suite $<TARGET_FILE:test-conformance>)
weir_test(conformance-dpu system ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user
          $<TARGET_FILE:weir-command> run --engine dpu --dpu-fallback off --
          ${suite} --capacities 4,default --divide 2)
weir_test(conformance-dpu-shards system ${with} ${daemon} --lcores 3 --link-delay 5 --
          ${suite} --capacities 1 --divide 4)
set(groups dpu)
if(TARGET weir-rtl)
    list(APPEND groups rtl)
endif()
if(TARGET weir_rdma AND TARGET with-mlx5-model)
    list(APPEND groups mlx5)
    weir_test(conformance-dpu-mlx5 system $<TARGET_FILE:with-mlx5-model> ${with} ${daemon} --
              env WEIR_TRANSPORT=mlx5 WEIR_PUBLISH_FROM=0
              ${suite} --capacities 4 --divide 8 --except dead_before_first_contact)
endif()

find_package(Python3 3.11 COMPONENTS Interpreter)
pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
if(NOT TARGET weir-fi OR NOT Python3_FOUND OR NOT OPEN_MPI_FOUND)
    weir_leave_out("the MPI tests of weir-dpu" "libfabric-dev, libopenmpi-dev and python3")
    return()
endif()
weir_test(dpu-commands system
          ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_commands.py ${PROJECT_BINARY_DIR})
foreach(group ${groups})
    weir_test(mpi-engine-${group} mpi ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/mpi
              ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py ${PROJECT_BINARY_DIR} ${group})
endforeach()
if(mlx5 IN_LIST groups)
    weir_guest_command(dpu-rxe ${with} ${daemon} --transport verbs --device rxe1 --
                       ${CMAKE_CURRENT_SOURCE_DIR}/guest-matchcheck
                       $<TARGET_FILE:weir-command> $<TARGET_FILE:rdma-matchcheck>)
endif()
