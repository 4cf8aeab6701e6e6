add_executable(bench-firehose firehose.c ${PROJECT_SOURCE_DIR}/tests/rma/job.c)
target_link_libraries(bench-firehose PRIVATE weir_internal)
set_target_properties(bench-firehose PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
