weir_unit_test(report report.c)
target_link_libraries(test-report PRIVATE weir_commands)
