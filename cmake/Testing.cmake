# How a folder under tests/ declares its tests.

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    weir_leave_out("the tests" libcmocka-dev)
    return()
endif()
enable_testing()

# weir_test_program(NAME SOURCE...): a cmocka program, test-NAME, that sees the library's internals.
function(weir_test_program name)
    add_executable(test-${name} ${ARGN})
    target_link_libraries(test-${name} PRIVATE weir_test_support weir_internal PkgConfig::CMOCKA)
    set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# weir_test(NAME LABEL COMMAND...): runs a command in a network namespace of its own.
# Tests labelled "unit" also run under the sanitizers. Exit status 77 reports a skip.
function(weir_test name label)
    add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/isolated ${ARGN})
    set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

# weir_unit_test(NAME SOURCE...): both of the above.
function(weir_unit_test name)
    weir_test_program(${name} ${ARGN})
    weir_test(${name} unit $<TARGET_FILE:test-${name}>)
endfunction()

add_subdirectory(tests)
