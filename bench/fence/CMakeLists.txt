add_executable(bench-fence fence.c designs.c ${PROJECT_SOURCE_DIR}/tests/rma/job.c)
target_link_libraries(bench-fence PRIVATE weir_internal)
set_target_properties(bench-fence PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
