# Neither part needs an MPI library or its headers: see abi.h.
add_library(weir-mpi MODULE calls.c endpoint.c epoch.c library.c window.c)
target_link_libraries(weir-mpi PRIVATE weir_plugin Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(weir-mpi PRIVATE -fno-plt)
set_target_properties(weir-mpi PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${WEIR_LTO})

# The shim enters every process of a job, so it must not bring a sanitizer's runtime along.
add_library(weir-pmpi MODULE shim.c)
target_link_libraries(weir-pmpi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(weir-pmpi PRIVATE BACK_END_FILE="$<TARGET_FILE_NAME:weir-mpi>")
target_compile_options(weir-pmpi PRIVATE -fno-sanitize=all)
target_link_options(weir-pmpi PRIVATE -fno-sanitize=all)
add_dependencies(weir-pmpi weir-mpi)

set_target_properties(weir-mpi weir-pmpi PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
install(TARGETS weir-mpi weir-pmpi DESTINATION ${WEIR_PLUGIN_DIR})
