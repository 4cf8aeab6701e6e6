target_sources(weir_sources INTERFACE config.c)

pkg_check_modules(NETTLE IMPORTED_TARGET GLOBAL nettle>=3.3)
if(NOT NETTLE_FOUND)
    weir_leave_out("the TCP transport" nettle-dev)
    target_sources(weir_sources INTERFACE absent.c)
    return()
endif()

# Other folders ask `if(TARGET weir_tcp)` to learn that the transport is built.
add_library(weir_tcp INTERFACE)
target_link_libraries(weir_tcp INTERFACE PkgConfig::NETTLE)
target_link_libraries(weir_sources INTERFACE weir_tcp)
target_sources(weir_sources INTERFACE
    accept.c connection.c dial.c events.c handshake.c inbox.c interfaces.c outbox.c route.c
    slots.c sockets.c tcp.c)
