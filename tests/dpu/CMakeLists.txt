if(NOT TARGET weir-dpu)
    return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)

# The daemon with its assertions on. It finds the plug-ins through the checked library's folder.
function(weir_dpu_sources target result)
    get_target_property(sources ${target} SOURCES)
    list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/dpu/)
    set(${result} ${sources} PARENT_SCOPE)
endfunction()
weir_dpu_sources(weir_service service_sources)
weir_dpu_sources(weir-dpu program_sources)
add_library(weir_service_checked STATIC ${service_sources})
target_link_libraries(weir_service_checked PUBLIC weir_checked weir_dpdk)
add_executable(weir-dpu-checked ${program_sources})
target_link_libraries(weir-dpu-checked PRIVATE weir_service_checked)
set_target_properties(weir-dpu-checked PROPERTIES
    OUTPUT_NAME weir-dpu RUNTIME_OUTPUT_DIRECTORY ${WEIR_CHECKED_DIR}/${CMAKE_INSTALL_BINDIR})
set_target_properties(weir_service_checked weir-dpu-checked PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

weir_test_program(dpu main.c daemon.c raw.c clients.c life.c)
weir_test(dpu-clients system $<TARGET_FILE:test-dpu> $<TARGET_FILE:weir-dpu-checked> clients)
# DPDK starts slowly under the sanitizers, so they get the one test that keeps three lcores busy.
weir_test(dpu-lcores unit $<TARGET_FILE:test-dpu> $<TARGET_FILE:weir-dpu-checked> life endpoints_are*)
weir_test(dpu-life system $<TARGET_FILE:test-dpu> $<TARGET_FILE:weir-dpu-checked> life)
weir_unit_test(dpu-chance chance.c fuzz.c fuzz_plans.c stepped.c)
target_link_libraries(test-dpu-chance PRIVATE weir_service_checked)
weir_test_program(dpu-collectives collectives.c collectives_support.c)
target_link_libraries(test-dpu-collectives PRIVATE weir_test_job weir_checked)
target_compile_definitions(test-dpu-collectives PRIVATE DAEMON="$<TARGET_FILE:weir-dpu-checked>")
add_dependencies(test-dpu-collectives weir-dpu-checked)
weir_test(dpu-collectives system $<TARGET_FILE:test-dpu-collectives> --capacities default)
add_executable(dpu-checkpoint checkpoint.c)
target_link_libraries(dpu-checkpoint PRIVATE weir)
set_target_properties(dpu-checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# These depend on the targets of folders that come later.
function(weir_add_dpu_system_tests)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(with_daemon ${here}/with-daemon $<TARGET_FILE:weir-dpu-checked>)
    set(suite $<TARGET_FILE:test-conformance>)
    set(groups dpu collectives)
    weir_test(conformance-dpu system ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user
              $<TARGET_FILE:weir-command> run --engine dpu --dpu-fallback off --
              ${suite} --capacities 4,default --divide 4)
    weir_test(conformance-dpu-lcores system ${with_daemon} --lcores 3 --link-delay 5 --
              ${suite} --capacities 1 --divide 8)
    if(TARGET weir-rtl)
        list(APPEND groups rtl)
    endif()
    if(TARGET weir_rdma AND TARGET with-mlx5-model)
        list(APPEND groups mlx5 hosts)
        weir_test_program(dpu-alias ${here}/alias.c ${here}/daemon.c)
        target_link_libraries(test-dpu-alias PRIVATE mlx5_model_counts)
        target_link_options(test-dpu-alias PRIVATE
            -Wl,--wrap=exporter_card,--wrap=exporter_share,--wrap=exporter_next_ended)
        weir_test(dpu-alias system $<TARGET_FILE:with-mlx5-model> $<TARGET_FILE:test-dpu-alias>
                  $<TARGET_FILE:weir-dpu-checked>)
        weir_test(dpu-collectives-mlx5 system $<TARGET_FILE:with-mlx5-model> env WEIR_TRANSPORT=mlx5
                  $<TARGET_FILE:test-dpu-collectives> --capacities default stopped_on_three_lcores)
        weir_test_program(dpu-device ${here}/device.c ${here}/daemon.c)
        target_link_libraries(test-dpu-device PRIVATE mlx5_model_counts)
        weir_test(dpu-device system $<TARGET_FILE:with-mlx5-model> $<TARGET_FILE:test-dpu-device>
                  $<TARGET_FILE:weir-dpu-checked>)
        weir_test_program(dpu-flood ${here}/flood.c ${here}/daemon.c)
        target_link_libraries(test-dpu-flood PRIVATE weir_test_crowd mlx5_model_counts)
        # On arm64, DPDK's mlx5 driver asks for completions of this size as it is loaded.
        weir_test(dpu-flood system $<TARGET_FILE:with-mlx5-model> env MLX5_CQE_SIZE=128
                  $<TARGET_FILE:test-dpu-flood> $<TARGET_FILE:weir-dpu-checked> mlx5 256 32 2)
        weir_test(conformance-dpu-mlx5 system $<TARGET_FILE:with-mlx5-model> ${with_daemon} --
                  env WEIR_TRANSPORT=mlx5 WEIR_TUPLE_THRESHOLD=0
                  ${suite} --capacities 4 --divide 8 --except dead_before_first_contact)
    endif()
    if(TARGET rdma-matchcheck)
        weir_guest_command(dpu-rxe ${with_daemon} --transport verbs --device rxe1 --
                           ${here}/guest-matchcheck $<TARGET_FILE:weir-command>
                           $<TARGET_FILE:rdma-matchcheck> $<TARGET_FILE:weir-dpu-checked>)
    endif()

    weir_need_mpi("the MPI tests of weir-dpu")
    weir_test(dpu-commands system ${MPI_PYTHON} ${here}/test_commands.py ${PROJECT_BINARY_DIR})
    foreach(group ${groups})
        weir_test(mpi-engine-${group} mpi ${MPI_PYTHON} ${here}/jobs.py ${PROJECT_BINARY_DIR} ${group})
    endforeach()
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR}/tests CALL weir_add_dpu_system_tests)
