if(NOT WEIR_TESTS)
    return()
endif()

# compare builds matchbench.c and patternbench.c itself, once for each MPI library.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part ${parts})
    cmake_path(GET part PARENT_PATH folder)
    add_subdirectory(${folder})
endforeach()
