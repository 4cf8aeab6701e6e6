# No part needs an MPI library or its headers: see constants.h.

# The shim enters every process of a job, so it must not bring a sanitizer's runtime along.
add_library(weir-pmpi MODULE exports.c shim.c symbols.c)
target_link_libraries(weir-pmpi PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(weir-pmpi PRIVATE -fno-sanitize=all -g1)
target_link_options(weir-pmpi PRIVATE -fno-sanitize=all LINKER:--hash-style=both)

# One back end for each binary interface, from the same sources.
set(back_ends weir-mpi-mpich weir-mpi-openmpi weir-mpi)
set(definitions ABI_MPICH ABI_OPEN_MPI ABI_STANDARD)
foreach(back_end definition IN ZIP_LISTS back_ends definitions)
    add_library(${back_end} MODULE
        accesses.c buffered.c carriers.c collective.c collectives.c comm.c communicators.c
        contexts.c cursor.c elements.c epochs.c exchange.c files.c flatten.c freeing.c layer.c
        library.c lookup.c outline.c pieces.c pool.c probe.c progress.c receive.c request.c send.c
        several.c single.c start.c status.c timing.c topology.c transfer.c types.c window.c
        windows.c ../../core/gate.c)
    target_link_libraries(${back_end} PRIVATE weir_plugin weir_mpi_collective Threads::Threads)
    target_compile_definitions(${back_end} PRIVATE ${definition})
    target_compile_options(${back_end} PRIVATE -fno-plt)
    add_dependencies(weir-pmpi ${back_end})
endforeach()
# The linters see one of them.
set_target_properties(weir-mpi-openmpi weir-mpi PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set_target_properties(weir-pmpi ${back_ends} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
install(TARGETS weir-pmpi ${back_ends} DESTINATION ${WEIR_PLUGIN_DIR})
