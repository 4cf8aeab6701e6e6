pkg_check_modules(LIBFABRIC IMPORTED_TARGET GLOBAL libfabric>=1.17)
if(NOT LIBFABRIC_FOUND)
    weir_leave_out("the libfabric provider" libfabric-dev)
    return()
endif()

add_library(weir-fi MODULE
    address_vector.c atomic.c caller.c completion.c completion_queue.c copied_send.c counter.c domain.c
    endpoint.c endpoint_state.c errors.c event_queue.c fabric.c info.c load.c multi_receive.c provider.c
    queue_entries.c receive.c region.c rma.c send.c)
target_link_libraries(weir-fi PRIVATE weir_plugin PkgConfig::LIBFABRIC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(weir-fi PRIVATE
    PROVIDER_MAJOR=${PROJECT_VERSION_MAJOR} PROVIDER_MINOR=${PROJECT_VERSION_MINOR})
target_compile_options(weir-fi PRIVATE -fno-plt)
# libfabric unloads providers at exit, when the thread of an unclosed endpoint may still run.
target_link_options(weir-fi PRIVATE LINKER:-z,nodelete)
set_target_properties(weir-fi PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
install(TARGETS weir-fi DESTINATION ${WEIR_PLUGIN_DIR})
