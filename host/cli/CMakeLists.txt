add_library(weir_commands STATIC
    env.c info.c perf.c run.c
    child.c collector.c complain.c environment.c figures.c help.c info_daemon.c info_line.c
    info_machine.c info_mpi.c info_tcp.c json.c launcher.c library.c linkage.c
    mpi_environment.c options.c perf_pair.c perf_patterns.c
    places.c preload.c private_daemon.c reach.c result_file.c selection.c sheet.c)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET GLOBAL libelf)
target_link_libraries(weir_commands PUBLIC weir_trace_reader PRIVATE weir_selftest PkgConfig::LIBELF)
add_subdirectory(compare)
add_subdirectory(explain)
add_subdirectory(size)
add_subdirectory(top)

cmake_path(ABSOLUTE_PATH WEIR_PLUGIN_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE plugins)
file(RELATIVE_PATH plugins ${CMAKE_INSTALL_FULL_BINDIR} ${plugins})
set_source_files_properties(places.c PROPERTIES COMPILE_DEFINITIONS PLUGINS_FROM_PROGRAM="${plugins}")
foreach(fact VERSION PACKAGE LAUNCHER LIBRARY)
    get_property(value GLOBAL PROPERTY WEIR_OPEN_MPI_${fact})
    set_property(SOURCE info.c info_mpi.c launcher.c APPEND PROPERTY
        COMPILE_DEFINITIONS "OPEN_MPI_${fact}=\"${value}\"")
endforeach()
set_source_files_properties(library.c PROPERTIES
    COMPILE_DEFINITIONS LIBRARY_FILE="$<TARGET_SONAME_FILE_NAME:weir>")

add_executable(weir-command main.c)
target_link_libraries(weir-command PRIVATE weir_commands)
set_target_properties(weir-command PROPERTIES OUTPUT_NAME weir)
add_dependencies(weir-command weir)
install(TARGETS weir-command)

add_subdirectory(manual)
