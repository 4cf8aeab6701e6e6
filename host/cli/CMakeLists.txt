add_executable(weir-command main.c
    env.c run.c
    child.c collector.c command.c environment.c help.c mpi_environment.c options.c places.c reach.c)
target_link_libraries(weir-command PRIVATE weir_internal)
set_target_properties(weir-command PROPERTIES OUTPUT_NAME weir)

cmake_path(ABSOLUTE_PATH WEIR_PLUGIN_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE plugins)
file(RELATIVE_PATH plugins ${CMAKE_INSTALL_FULL_BINDIR} ${plugins})
set_source_files_properties(places.c PROPERTIES COMPILE_DEFINITIONS PLUGINS_FROM_PROGRAM="${plugins}")

install(TARGETS weir-command)
