add_executable(bench-replay replay.c)
target_link_libraries(bench-replay PRIVATE weir_commands)
set_target_properties(bench-replay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
