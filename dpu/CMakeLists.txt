pkg_check_modules(DPDK libdpdk>=20.11)
if(NOT DPDK_FOUND)
    weir_leave_out(weir-dpu libdpdk-dev)
    return()
endif()

# Only the three libraries in use. C11 atomics in the rings let ThreadSanitizer follow them.
add_library(weir_dpdk INTERFACE)
target_include_directories(weir_dpdk SYSTEM INTERFACE ${DPDK_INCLUDE_DIRS})
target_compile_options(weir_dpdk INTERFACE ${DPDK_CFLAGS_OTHER})
target_compile_definitions(weir_dpdk INTERFACE RTE_USE_C11_MEM_MODEL=)
target_link_directories(weir_dpdk INTERFACE ${DPDK_LIBRARY_DIRS})
target_link_libraries(weir_dpdk INTERFACE rte_hash rte_ring rte_eal)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME dpu)

add_library(weir_service STATIC arena.c background.c client.c commands.c direct.c endpoint.c
    imports.c index.c lanes.c lcore.c lcores.c notes.c options.c outcomes.c queue.c quotas.c relay.c
    routes.c service.c turn.c
    # Again, so that the optimiser can put them in line.
    ../engine/engine.c ../engine/hashed.c ../engine/protocol.c)
# Collectives.
target_sources(weir_service PRIVATE hearing.c plans.c reducer.c run.c siblings.c steps.c)
target_link_libraries(weir_service PUBLIC weir_internal weir_dpdk)

add_executable(weir-dpu control.c main.c supervise.c)
target_link_libraries(weir-dpu PRIVATE weir_service)
set_target_properties(weir_service weir-dpu PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${WEIR_LTO})
# A BlueField keeps its DPDK outside the loader's usual folders.
set_target_properties(weir-dpu PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weir-dpu)

configure_file(weir-dpu.service.in weir-dpu.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir-dpu.service DESTINATION lib/systemd/system)
install(FILES weir-dpu.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
