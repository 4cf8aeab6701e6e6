include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)
set(plain ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user)

add_library(weir_test_memory STATIC mock.c routes.c)
target_link_libraries(weir_test_memory PUBLIC weir_checked PkgConfig::CMOCKA)

foreach(part cache watch forecast helper)
    weir_test_program(memory-${part} ${part}.c)
    target_link_libraries(test-memory-${part} PRIVATE weir_test_memory)
    weir_test(memory-${part} unit ${plain} $<TARGET_FILE:test-memory-${part}>)
endforeach()
weir_test(memory-unwatched unit ${plain} $<TARGET_FILE:test-memory-watch> --forbid)

weir_test_program(memory-pinning pinning.c)
target_link_libraries(test-memory-pinning PRIVATE weir_test_memory weir_test_sides)

if(NOT TARGET weir_rdma)
    return()
endif()
weir_guest_command(memory-pinning ${plain} $<TARGET_FILE:test-memory-pinning> verbs:rxe0 verbs:rxe1)

if(TARGET bench-phases AND TARGET weir-fi)
    set(job ${CMAKE_CURRENT_SOURCE_DIR}/job ${PROJECT_BINARY_DIR})
    weir_guest_command(memory-job ${plain} ${job} rxe)
    weir_test(memory-job mpi ${plain} $<TARGET_FILE:with-mlx5-model> ${job} cache helper oversize)
endif()
