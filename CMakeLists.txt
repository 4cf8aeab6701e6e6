cmake_minimum_required(VERSION 3.22)
project(weir VERSION 0.1.0 LANGUAGES C DESCRIPTION "An MPI tag-matching engine")

include(GNUInstallDirs)
include(cmake/Options.cmake)

# Each folder of the library adds its files to this list.
add_library(weir_sources INTERFACE)

foreach(part engine host rtl-model dpu bench examples)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
        add_subdirectory(${part})
    endif()
endforeach()

include(cmake/Install.cmake)

if(WEIR_TESTS)
    include(cmake/Testing.cmake)
endif()
