weir_unit_test(size-study study.c)
target_link_libraries(test-size-study PRIVATE weir_commands weir_test_scratch)

weir_test_program(traffic traffic.c)

# Keeps the fuzzer's entry point compiling. .ci/steps/45-trace-fuzz links it with libFuzzer.
add_library(weir_trace_fuzz OBJECT fuzz.c)

foreach(part size top)
    weir_test(size-${part} cli python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
    set_tests_properties(size-${part} PROPERTIES ENVIRONMENT
        "BUILD=${PROJECT_BINARY_DIR};PROGRAM=$<TARGET_FILE:weir-command>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/cli")
endforeach()
