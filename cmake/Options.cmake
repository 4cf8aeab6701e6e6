# Build options, and the compiler settings that every folder shares.

option(WEIR_TESTS "Build the tests and benchmarks" ON)
option(WEIR_WERROR "Treat warnings as errors" OFF)
option(WEIR_COMPLETE "Fail, rather than leave out a part whose packages are missing" OFF)
option(WEIR_LTO "Optimise the shared library at link time" ON)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the shape of an installation, so programs find their parts the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_BINDIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME host) # of the two in Package.cmake
# Plug-ins (the provider, the RTL model, the MPI layer) live in a folder of their own.
set(WEIR_PLUGIN_DIR ${CMAKE_INSTALL_LIBDIR}/weir)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}" "$ORIGIN/..")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra $<$<BOOL:${WEIR_WERROR}>:-Werror>)
# A wide load of fields that were just stored one by one stalls, and the hot paths are full of them.
add_compile_options(-fno-tree-slp-vectorize)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/host/include)

if(WEIR_SANITIZE)
    add_compile_options(-fsanitize=${WEIR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${WEIR_SANITIZE})
    add_compile_definitions(WEIR_ASSERTIONS)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

function(weir_leave_out part package)
    if(WEIR_COMPLETE)
        message(SEND_ERROR "Weir: cannot build ${part}; install ${package}")
        return()
    endif()
    message(NOTICE "Weir: leaving out ${part}; install ${package} to build it")
endfunction()
