if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
    weir_leave_out("the manual pages" "qemu-user and set CMAKE_CROSSCOMPILING_EMULATOR")
    return()
endif()

add_executable(fill-manual fill.c)
target_link_libraries(fill-manual PRIVATE weir_commands)
set_target_properties(fill-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(pages weir.1 weir.conf.5)
foreach(page ${pages})
    set(template ${CMAKE_CURRENT_SOURCE_DIR}/${page}.in)
    add_custom_command(OUTPUT ${page} COMMAND fill-manual ${template} ${page}
        DEPENDS fill-manual ${template} VERBATIM)
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})
