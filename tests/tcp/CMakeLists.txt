weir_unit_test(emulation emulation.c)

if(NOT TARGET weir_tcp)
    return()
endif()
weir_unit_test(tcp-route route.c)
weir_test_program(tcp suite.c admission.c faults.c paths.c traffic.c)
target_link_libraries(test-tcp PRIVATE weir_test_sides)
weir_test(tcp system $<TARGET_FILE:test-tcp> tcp)
weir_test_program(tcp-endpoints endpoints.c)
weir_test(tcp-endpoints system $<TARGET_FILE:test-tcp-endpoints>)

weir_need_mpi("the MPI jobs across two hosts")
foreach(library ompi4 ompi5 mpich5)
    weir_test(tcp-jobs-${library} mpi ${MPI_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py
        --build ${PROJECT_BINARY_DIR} --library ${library})
endforeach()
