pkg_check_modules(RDMA_CORE IMPORTED_TARGET GLOBAL libibverbs>=1.14)
if(NOT RDMA_CORE_FOUND OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64|arm64)$")
    weir_leave_out("the RDMA transports (x86-64 and arm64)" libibverbs-dev)
    target_sources(weir_sources INTERFACE absent.c)
    return()
endif()

# Other folders ask `if(TARGET weir_rdma)` to learn that the transports are built.
add_library(weir_rdma INTERFACE)
target_link_libraries(weir_rdma INTERFACE PkgConfig::RDMA_CORE)
target_link_libraries(weir_sources INTERFACE weir_rdma)
target_sources(weir_sources INTERFACE
    buffers.c choice.c destination.c health.c mailbox.c map.c
    completion.c control.c datagram.c device.c disconnect.c handshake.c libmlx5.c link.c
    liveness.c operation.c peer.c pinning.c post.c progress.c queues.c receive.c responder.c
    resume.c schedule.c send.c slot_queues.c slots.c status.c transport.c watch.c)
