add_library(weir_test_scratch STATIC scratch.c)
target_link_libraries(weir_test_scratch PUBLIC weir_trace_reader PkgConfig::CMOCKA)

foreach(part record read)
    weir_unit_test(trace-${part} ${part}.c)
    target_link_libraries(test-trace-${part} PRIVATE weir_test_scratch)
endforeach()
