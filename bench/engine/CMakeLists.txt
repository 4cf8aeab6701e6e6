set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(bench-engine bare.c)
target_link_libraries(bench-engine PRIVATE weir_internal)

add_executable(bench-depth depth.c)
target_link_libraries(bench-depth PRIVATE weir)
