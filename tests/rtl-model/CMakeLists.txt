if(NOT TARGET weir-rtl)
    return()
endif()

add_library(weir_rtl_traffic STATIC traffic.c)
target_link_libraries(weir_rtl_traffic PUBLIC weir_test_support weir_internal)

weir_unit_test(rtl-table table.c)
target_compile_definitions(test-rtl-table PRIVATE RTL_DEPTH=${WEIR_RTL_DEPTH})
target_link_libraries(test-rtl-table PRIVATE weir_rtl_traffic)
add_dependencies(test-rtl-table weir-rtl)

add_executable(rtl-measure measure.c)
target_link_libraries(rtl-measure PRIVATE weir_internal)
set_target_properties(rtl-measure PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(rtl-measure weir-rtl)
