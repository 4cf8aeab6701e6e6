target_sources(weir_sources INTERFACE
    endpoint.c gate.c operations.c placement.c registry.c service.c)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/windows.c)
    target_sources(weir_sources INTERFACE windows.c)
endif()
