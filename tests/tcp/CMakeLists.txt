weir_unit_test(emulation emulation.c)

if(NOT TARGET weir_tcp)
    return()
endif()
weir_unit_test(tcp-route route.c)
weir_test_program(tcp suite.c admission.c faults.c paths.c traffic.c)
target_link_libraries(test-tcp PRIVATE weir_test_sides)
weir_test(tcp system $<TARGET_FILE:test-tcp> tcp)
