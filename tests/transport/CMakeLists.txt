# The processes and their checks, which the tests of host/memory use too.
add_library(weir_test_sides STATIC runner.c sides.c)
target_link_libraries(weir_test_sides PUBLIC weir_test_support weir_checked PkgConfig::CMOCKA)

weir_test_program(transport suite.c messages.c operations.c progress.c slots.c endings.c mix.c
    capabilities.c)
target_link_libraries(test-transport PRIVATE weir_test_sides)

set(suite ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user $<TARGET_FILE:test-transport>)
weir_test(transport-shm system ${suite} shm)
weir_test(transport-shm-copy system ${suite} shm-copy)
if(TARGET weir_tcp)
    weir_test(transport-tcp system ${suite} tcp)
endif()

weir_test_program(shm shm.c)
target_link_libraries(test-shm PRIVATE weir_test_sides)
weir_test(transport-shm-own unit $<TARGET_FILE:test-shm>)
