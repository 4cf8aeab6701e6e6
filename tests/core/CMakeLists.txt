add_library(weir_test_trade STATIC trade.c leftovers.c daemon.c)
target_link_libraries(weir_test_trade PUBLIC weir_test_job)
target_compile_definitions(weir_test_trade PRIVATE
    DAEMON_PROGRAM="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weir-dpu")

# core_test_program(NAME LIBRARY SOURCE...)
function(core_test_program name library)
    add_executable(test-core-${name} ${ARGN})
    target_link_libraries(test-core-${name} PRIVATE weir_test_trade weir_test_job ${library})
    set_target_properties(test-core-${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

add_library(sabotage SHARED sabotage.c)
target_link_libraries(sabotage PUBLIC ${CMAKE_DL_LIBS})
add_library(sabotage-preload MODULE preload.c)
target_link_libraries(sabotage-preload PRIVATE sabotage)
set_target_properties(sabotage sabotage-preload PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

core_test_program(imports sabotage imports.c)
foreach(binary weir weir-fi weir-patches weir-mpi weir-pmpi weir-pml weir-pml-selector weir-dpu)
    if(TARGET ${binary})
        list(APPEND binaries $<TARGET_FILE:${binary}>)
    endif()
endforeach()
weir_test(core-imports system $<TARGET_FILE:test-core-imports> ${binaries})

set(plugins ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
core_test_program(failures weir failures.c workloads.c described.c collectives.c
                  team_windows.c)
add_dependencies(test-core-failures sabotage-preload)
target_link_libraries(test-core-failures PRIVATE sabotage)
target_compile_definitions(test-core-failures PRIVATE
    PRELOAD="$<TARGET_FILE:sabotage-preload>" RTL_PLUGIN="${plugins}/libweir-rtl.so")
set(failures $<TARGET_FILE:test-core-failures>)
weir_test(core-failures unit ${failures} --sample 4 embedded)
set(trials embedded deep described staged-described windows staged-windows collectives
    staged-collectives team-windows staged-team-windows records)
if(TARGET weir-fi)
    target_sources(test-core-failures PRIVATE provider.c)
    target_link_libraries(test-core-failures PRIVATE PkgConfig::LIBFABRIC)
    target_compile_definitions(test-core-failures PRIVATE PLUGINS="${plugins}")
    add_dependencies(test-core-failures weir-fi)
    list(APPEND trials provider)
endif()
if(TARGET weir-rtl)
    list(APPEND trials rtl waveform)
endif()
weir_test(core-failures-paths system ${failures} --sample 6 ${trials})
if(TARGET weir-dpu)
    weir_test(core-failures-dpu system ${failures} --sample 16 dpu dpu-windows daemon)
endif()
if(TARGET weir_rdma)
    weir_test(core-failures-rdma system ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-mlx5-model
              ${failures} --sample 24 rdma-mlx5)
endif()

core_test_program(kills weir_checked kills.c)
target_link_options(test-core-kills PRIVATE LINKER:--wrap=shm_revisit)
weir_test(core-kills-rank system $<TARGET_FILE:test-core-kills> rank 30)
weir_test(core-kills-holder system $<TARGET_FILE:test-core-kills> holder 4)
if(TARGET weir-dpu)
    weir_test(core-kills-client system $<TARGET_FILE:test-core-kills> client 4)
    weir_test(core-kills-daemon system $<TARGET_FILE:test-core-kills> daemon 10)
endif()

core_test_program(soak weir soak.c)
weir_test(core-soak system $<TARGET_FILE:test-core-soak> 4)

core_test_program(resources weir resources.c)
weir_test(core-resources system $<TARGET_FILE:test-core-resources> --capacities default)
weir_test(core-stingy-machine system ${CMAKE_CURRENT_SOURCE_DIR}/stingy 32
    $<TARGET_FILE:test-core-resources> --capacities 1 crowd two_jobs)

if(TARGET example-greet)
    weir_test(example-greet system $<TARGET_FILE:example-greet>)
    set_tests_properties(example-greet PROPERTIES
        PASS_REGULAR_EXPRESSION "^Hello from across the weir \\(27 bytes\\)\n$")
endif()
weir_unit_test(core-backlog backlog.c)
weir_unit_test(core-gate gate.c)
weir_unit_test(core-undisturbed undisturbed.c)
weir_unit_test(core-yields yields.c)
target_link_options(test-core-yields PRIVATE LINKER:--wrap=idle_yield)
weir_unit_test(core-outbox outbox.c)

weir_need_open_mpi("the MPI tests of failures")
weir_test(core-mpi-machines mpi ${MPI_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/machines.py
          --build ${PROJECT_BINARY_DIR} --library ompi4)
weir_test(core-mpi-failures mpi ${MPI_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/mpi_failures.py
          --build ${PROJECT_BINARY_DIR} --sample 50)

# The harness compiles tour.c itself. This target is for the linters.
add_library(core_tour OBJECT tour.c)
target_include_directories(core_tour PRIVATE ${PROJECT_SOURCE_DIR}/tests/mpi/programs)
target_link_libraries(core_tour PRIVATE PkgConfig::OPEN_MPI)
