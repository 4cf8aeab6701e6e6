# An archive, main() included, so that a copy with a bug can stand in for any one file.
add_library(weir_test_world STATIC
    simulation.c world.c wire.c senders.c linked.c local.c oracle.c)
target_link_libraries(weir_test_world PUBLIC weir_test_support weir_checked PkgConfig::CMOCKA)

weir_unit_test(match-recovery recovery.c wire.c)

weir_test_program(match-simulation simulation.c)
target_link_libraries(test-match-simulation PRIVATE weir_test_world)
weir_test(match-simulation-short unit $<TARGET_FILE:test-match-simulation> 100000)
if(WEIR_SANITIZE)
    return()
endif()
weir_test(match-simulation system $<TARGET_FILE:test-match-simulation> 2000000)
weir_test(match-seeded-bugs system ${CMAKE_CURRENT_SOURCE_DIR}/seeded_bugs.py ${CMAKE_C_COMPILER}
    $<TARGET_FILE:weir_test_world> $<TARGET_FILE:weir_test_support> $<TARGET_FILE:weir_checked>
    ${CMOCKA_LINK_LIBRARIES})
