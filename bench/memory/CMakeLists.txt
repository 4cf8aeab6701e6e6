add_executable(bench-memory-costs costs.c)
target_link_libraries(bench-memory-costs PRIVATE weir_internal)
set_target_properties(bench-memory-costs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
if(NOT OPEN_MPI_FOUND)
    weir_leave_out("the registration benchmark" libopenmpi-dev)
    return()
endif()

add_executable(bench-phases phases.c)
target_link_libraries(bench-phases PRIVATE PkgConfig::OPEN_MPI)
set_target_properties(bench-phases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
