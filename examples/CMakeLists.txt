add_executable(example-greet greet.c)
target_link_libraries(example-greet PRIVATE weir)
set_target_properties(example-greet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

install(FILES greet.c DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

configure_file(weir.3.in weir.3 @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/weir.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
