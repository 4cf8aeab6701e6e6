if(NOT TARGET weir-rtl)
    return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

add_library(weir_rtl_traffic STATIC traffic.c)
target_link_libraries(weir_rtl_traffic PUBLIC weir_test_support weir_checked)

weir_unit_test(rtl-table table.c)
target_compile_definitions(test-rtl-table PRIVATE RTL_DEPTH=${WEIR_RTL_DEPTH})
target_link_libraries(test-rtl-table PRIVATE weir_rtl_traffic)
add_dependencies(test-rtl-table weir-rtl)

if(WEIR_SANITIZE)
    return()
endif()

add_executable(rtl-measure measure.c)
target_link_libraries(rtl-measure PRIVATE weir_internal)
add_dependencies(rtl-measure weir-rtl)

enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
weir_test_program(rtl-pipeline pipeline.cpp)
weir_test(rtl-pipeline rtl $<TARGET_FILE:test-rtl-pipeline>)
target_compile_options(test-rtl-pipeline PRIVATE -O0)
target_link_libraries(test-rtl-pipeline PRIVATE weir_rtl_traffic)
# The least depth, one that is neither a power of two nor whole banks, and a large one.
foreach(depth 2 21 1024)
    weir_verilate(Vunit${depth} ${depth})
    target_compile_options(Vunit${depth} PRIVATE -O1)
    target_link_libraries(test-rtl-pipeline PRIVATE Vunit${depth})
endforeach()

add_executable(rtl-probe probe.c)
target_link_libraries(rtl-probe PRIVATE weir_internal)
add_library(rtl-probe-library SHARED probe.c)
target_link_libraries(rtl-probe-library PRIVATE weir_internal)
# The client is empty: its main() is the library's.
file(CONFIGURE OUTPUT client.c CONTENT "int main(void);\n")
add_executable(rtl-probe-client ${CMAKE_CURRENT_BINARY_DIR}/client.c)
target_link_libraries(rtl-probe-client PRIVATE rtl-probe-library)
set_target_properties(rtl-probe-client PROPERTIES SKIP_BUILD_RPATH ON EXPORT_COMPILE_COMMANDS OFF)
add_library(rtl-stale MODULE stale.c)
weir_test(rtl-locating rtl ${CMAKE_CURRENT_SOURCE_DIR}/locating
    ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR} ${WEIR_RTL_DEPTH})
