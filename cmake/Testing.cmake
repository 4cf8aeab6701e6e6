# How a folder under tests/ declares its tests.

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(NOT CMOCKA_FOUND)
    weir_leave_out("the tests" libcmocka-dev)
    return()
endif()
enable_testing()

# The library with its assertions on. Test programs link weir_checked. Everything else that a test
# runs finds the shared form first, through LD_LIBRARY_PATH.
add_library(weir_checked STATIC)
target_link_libraries(weir_checked PRIVATE weir_sources PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(weir_checked PUBLIC WEIR_ASSERTIONS)
set_target_properties(weir_checked PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(WEIR_CHECKED_DIR ${PROJECT_BINARY_DIR}/checked)
add_library(weir_checked_shared SHARED $<TARGET_OBJECTS:weir_checked>)
target_link_libraries(weir_checked_shared PRIVATE weir_checked)
target_link_options(weir_checked_shared PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/host/weir.map LINKER:-z,nodelete)
set_target_properties(weir_checked_shared PROPERTIES
    OUTPUT_NAME weir SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${WEIR_CHECKED_DIR}/${CMAKE_INSTALL_LIBDIR})
# It looks for the plug-ins beside itself.
file(MAKE_DIRECTORY ${WEIR_CHECKED_DIR}/${CMAKE_INSTALL_LIBDIR})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR} ${WEIR_CHECKED_DIR}/${WEIR_PLUGIN_DIR} SYMBOLIC)

# weir_test_program(NAME SOURCE...): a cmocka program, test-NAME, that sees the library's internals.
function(weir_test_program name)
    add_executable(test-${name} ${ARGN})
    target_link_libraries(test-${name} PRIVATE weir_test_support weir_checked PkgConfig::CMOCKA)
    set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# The tests that fit this also get the label "long". Only CI, or a request for them, runs those.
set(WEIR_LONG_TESTS "^(simulation-seeded-bugs|conformance-dpu-mlx5|mpi-pml-off|mpi-.*-provider|mpi-ompi5-(delivery|faults|layer)|layer-ompi5|mpi-mpich5-delivery)$")

# weir_test(NAME LABEL COMMAND...): runs a command in a network namespace of its own.
# Tests labelled "unit" also run under the sanitizers. tests/support/no-skips says what may be skipped.
function(weir_test name label)
    add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/no-skips
        ${PROJECT_SOURCE_DIR}/tests/support/isolated ${ARGN})
    if(name MATCHES "${WEIR_LONG_TESTS}")
        list(APPEND label long)
    endif()
    set_tests_properties(${name} PROPERTIES LABELS "${label}" TIMEOUT 300 SKIP_RETURN_CODE 77)
    if(NOT WEIR_SANITIZE)
        set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION
            LD_LIBRARY_PATH=path_list_prepend:${WEIR_CHECKED_DIR}/${CMAKE_INSTALL_LIBDIR})
    endif()
endfunction()

# weir_unit_test(NAME SOURCE...): both of the above.
function(weir_unit_test name)
    weir_test_program(${name} ${ARGN})
    weir_test(${name} unit $<TARGET_FILE:test-${name}>)
endfunction()

# For the tests that run MPI jobs. Scripts under MPI_PYTHON can import the harness of tests/mpi.
find_package(Python3 COMPONENTS Interpreter)
pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
set(MPI_PYTHON ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/mpi ${Python3_EXECUTABLE} -B)

# weir_need_mpi(PART): leaves out the rest of the calling file or function, unless such tests can run.
macro(weir_need_mpi part)
    if(NOT TARGET weir-fi OR NOT Python3_FOUND)
        weir_leave_out("${part}" "libfabric-dev and python3")
        return()
    endif()
endmacro()

# The same, for tests that also need Debian's Open MPI.
macro(weir_need_open_mpi part)
    weir_need_mpi("${part}")
    if(NOT OPEN_MPI_FOUND)
        weir_leave_out("${part}" libopenmpi-dev)
        return()
    endif()
endmacro()

add_subdirectory(tests)
