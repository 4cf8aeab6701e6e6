if(Python3_FOUND)
    weir_test(ci-calls system ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_calls.py ${CMAKE_C_COMPILER})
    weir_test(ci-no-skips system ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_no_skips.py)
endif()
weir_test(private-folder system ${CMAKE_CURRENT_SOURCE_DIR}/private-folder
          ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
