# What seams.c takes over from the library and the daemon.
set(seams clock_gettime sched_yield usleep getrandom __assert_fail idle_is_taking_turns live_open
    service_start service_stop shm_transport_open shm_node rdma_transport_open memory_open
    daemon_locate engine_link)
list(TRANSFORM seams PREPEND --wrap=)
list(JOIN seams , seams)

# An archive, main() included, so that seeded_bugs.py can link it with a changed copy of any file.
add_library(weir_test_world STATIC
    buffers.c completions.c episode.c inside.c main.c network.c operations.c oracle.c program.c
    seams.c world.c)
target_link_libraries(weir_test_world PUBLIC weir_test_support weir_checked)
target_link_options(weir_test_world INTERFACE -Wl,${seams})
if(TARGET weir_service_checked)
    target_sources(weir_test_world PRIVATE daemon.c)
    target_compile_definitions(weir_test_world PUBLIC WITH_DAEMON)
    target_link_libraries(weir_test_world PUBLIC weir_service_checked)
endif()

weir_unit_test(breakdown breakdown.c inside.c)
target_link_options(test-breakdown PRIVATE -Wl,--wrap=service_start,--wrap=service_stop)

weir_test_program(simulation main.c)
target_link_libraries(test-simulation PRIVATE weir_test_world)
weir_test(simulation-short unit $<TARGET_FILE:test-simulation> 200)
if(WEIR_SANITIZE)
    return()
endif()
weir_test(simulation system $<TARGET_FILE:test-simulation> 4000)
if(NOT TARGET weir_service_checked OR NOT TARGET weir_rdma)
    weir_leave_out("the simulation's seeded bugs" "libdpdk-dev and libibverbs-dev")
    return()
endif()
list(TRANSFORM DPDK_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
list(TRANSFORM DPDK_LIBRARY_DIRS PREPEND -L OUTPUT_VARIABLE folders)
weir_test(simulation-seeded-bugs system ${CMAKE_CURRENT_SOURCE_DIR}/seeded_bugs.py
    ${CMAKE_C_COMPILER} -Wl,${seams} ${includes} ${DPDK_CFLAGS_OTHER}
    $<TARGET_FILE:weir_test_world> $<TARGET_FILE:weir_test_support>
    $<TARGET_FILE:weir_service_checked> $<TARGET_FILE:weir_checked>
    ${folders} -lrte_hash -lrte_ring -lrte_eal -libverbs ${NETTLE_LDFLAGS})
