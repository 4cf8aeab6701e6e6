add_library(weir_test_trade STATIC trade.c leftovers.c)
target_link_libraries(weir_test_trade PUBLIC weir_test_job)

# core_test_program(NAME SOURCE...)
function(core_test_program name)
    add_executable(test-core-${name} ${ARGN})
    target_link_libraries(test-core-${name} PRIVATE weir_test_trade weir_test_job weir_internal)
    set_target_properties(test-core-${name} PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

core_test_program(failures failures.c sabotage.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS sabotage.c)
file(READ sabotage.c text)
string(REGEX MATCHALL "(\nWRAP\\(|__wrap_)[a-z_0-9]+" wrapped "${text}")
list(TRANSFORM wrapped REPLACE "^(\nWRAP\\(|__wrap_)" "LINKER:--wrap=")
target_link_options(test-core-failures PRIVATE ${wrapped})
weir_test(core-failures-single unit $<TARGET_FILE:test-core-failures> each_call_fails_alone)
weir_test(core-failures-deep system $<TARGET_FILE:test-core-failures> each_call_fails_under_deep_queues)
weir_test(core-failures-lasting system $<TARGET_FILE:test-core-failures> everything_fails_*)

core_test_program(kills kills.c daemon.c)
target_link_options(test-core-kills PRIVATE LINKER:--wrap=shm_revisit)
weir_test(core-kills system $<TARGET_FILE:test-core-kills> 36)
if(TARGET weir-dpu)
    weir_test(core-kills-dpu system $<TARGET_FILE:test-core-kills> 4 $<TARGET_FILE:weir-dpu>)
endif()

core_test_program(soak soak.c)
weir_test(core-soak system $<TARGET_FILE:test-core-soak> 4)

core_test_program(resources resources.c)
weir_test(core-resources system $<TARGET_FILE:test-core-resources> --capacities default)
weir_test(core-stingy-machine system ${CMAKE_CURRENT_SOURCE_DIR}/stingy
    $<TARGET_FILE:test-core-resources> --capacities 1 crowd two_jobs)

if(TARGET example-greet)
    weir_test(example-greet system $<TARGET_FILE:example-greet>)
    set_tests_properties(example-greet PROPERTIES
        PASS_REGULAR_EXPRESSION "^Hello from across the weir \\(27 bytes\\)\n$")
endif()
weir_unit_test(core-backlog backlog.c)
