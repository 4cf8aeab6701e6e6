weir_test_program(reporter reporter.c)
target_link_libraries(test-reporter PRIVATE weir_commands)
weir_test_program(talker talker.c)

weir_unit_test(estimate estimate.c)
target_link_libraries(test-estimate PRIVATE weir_commands)

foreach(part bench commands compare dev hosts install report run stats)
    weir_test(cli-${part} cli python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${part}.py)
    set_tests_properties(cli-${part} PROPERTIES ENVIRONMENT
        "BUILD=${PROJECT_BINARY_DIR};PROGRAM=$<TARGET_FILE:weir-command>")
endforeach()
