# Ranks and self-checking operations, over weir.h alone. Its users choose the library to link.
add_library(weir_test_job STATIC job.c operation.c runner.c traffic.c)
target_link_libraries(weir_test_job PUBLIC weir_test_support Threads::Threads PkgConfig::CMOCKA)

add_executable(test-conformance
    suite.c transfers.c probes.c arguments.c queues.c buffers.c progress.c endings.c order.c
    closing.c bursts.c described.c)
target_link_libraries(test-conformance PRIVATE weir_test_job weir)
set_target_properties(test-conformance PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

set(suite $<TARGET_FILE:test-conformance>)
set(plainly ${PROJECT_SOURCE_DIR}/tests/rigs/as-plain-user)
weir_test(conformance-threads unit ${suite} --threads --divide 20 --capacities 4)
weir_test(conformance-embedded system ${plainly} ${suite})
weir_test(conformance-slow-receiver system ${suite} --capacities default *_outwaits_*)
weir_test(conformance-beyond-4-gib system ${suite} --capacities default beyond_4_gib)

if(TARGET weir_tcp)
    set(over_tcp ${plainly} env WEIR_TRANSPORT=tcp)
    weir_test(conformance-tcp system ${over_tcp} ${suite} --capacities 4,default --divide 10)
    weir_test(conformance-tcp-published system ${over_tcp} WEIR_TUPLE_THRESHOLD=0
        ${suite} --capacities default --divide 20)
endif()

# The RTL folder comes before the tests.
if(TARGET weir-rtl)
    add_dependencies(test-conformance weir-rtl)
    weir_test(conformance-rtl system ${plainly} env WEIR_ENGINE=rtl ${suite} --divide 10)
endif()
