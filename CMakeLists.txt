cmake_minimum_required(VERSION 3.22)
project(weir VERSION 0.1.0 LANGUAGES C DESCRIPTION "An MPI tag-matching engine")

include(GNUInstallDirs)
include(cmake/Options.cmake)

# Each folder of the library adds its files to this list.
add_library(weir_sources INTERFACE)

add_subdirectory(engine)
add_subdirectory(host)
add_subdirectory(rtl-model)
add_subdirectory(dpu)
add_subdirectory(bench)
add_subdirectory(examples)

include(cmake/Install.cmake)

if(WEIR_TESTS)
    include(cmake/Testing.cmake)
endif()
