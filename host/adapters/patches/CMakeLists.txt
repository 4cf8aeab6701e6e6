# Only the provider loads this, and only into a process that has an MPI library.
if(NOT TARGET weir-fi)
    return()
endif()
add_library(weir-patches MODULE
    library.c matched_receive.c mend.c new_communicator.c persistent_send.c)
target_link_libraries(weir-patches PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(weir-patches PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
add_dependencies(weir-fi weir-patches)
install(TARGETS weir-patches DESTINATION ${WEIR_PLUGIN_DIR})
