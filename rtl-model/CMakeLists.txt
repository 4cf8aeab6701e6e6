option(WEIR_RTL "Build the RTL model, if Verilator is installed" ON)
set(WEIR_RTL_DEPTH 256 CACHE STRING "Entries in each list of the RTL model, from 2 to 4096")

# The loader is always part of the library. Without the plug-in, it says what is missing.
set(plugins ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
file(RELATIVE_PATH from_library ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${plugins})
file(RELATIVE_PATH from_program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${plugins})
file(RELATIVE_PATH from_test ${PROJECT_BINARY_DIR}/tests/bin ${plugins})
configure_file(places.h.in ${PROJECT_BINARY_DIR}/rtl-model/include/rtl_places.h)
target_sources(weir_sources INTERFACE loader.c)
target_include_directories(weir_sources INTERFACE ${PROJECT_BINARY_DIR}/rtl-model/include)

if(NOT WEIR_RTL OR CMAKE_CROSSCOMPILING)
    return()
endif()
if(NOT WEIR_RTL_DEPTH MATCHES "^[1-9][0-9]*$" OR WEIR_RTL_DEPTH LESS 2 OR WEIR_RTL_DEPTH GREATER 4096)
    message(FATAL_ERROR "WEIR_RTL_DEPTH is ${WEIR_RTL_DEPTH}; give a number from 2 to 4096")
endif()

find_program(VERILATOR verilator)
if(NOT VERILATOR)
    weir_leave_out("the RTL model" verilator)
    return()
endif()
include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
    unset(CMAKE_CXX_COMPILER CACHE) # so that the next run looks again
    weir_leave_out("the RTL model" g++)
    return()
endif()
enable_language(CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)

# Verilator's runtime, as one file. It is off the hot path, so it is compiled quickly, not well.
execute_process(COMMAND ${VERILATOR} --getenv VERILATOR_ROOT
    OUTPUT_VARIABLE root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT runtime.cpp CONTENT [[
#include <verilated.cpp>
#include <verilated_threads.cpp>
#include <verilated_vcd_c.cpp>
]])
add_library(weir_verilated STATIC ${CMAKE_CURRENT_BINARY_DIR}/runtime.cpp)
target_include_directories(weir_verilated SYSTEM PUBLIC ${root}/include ${root}/include/vltstd)
# Its tracing stores misaligned words on purpose. Its global state is worth ThreadSanitizer's time.
target_compile_options(weir_verilated
    PRIVATE -w -O0 -g0 -fno-sanitize=address,undefined
    PUBLIC -fvisibility=hidden -ffunction-sections)
target_link_libraries(weir_verilated PUBLIC Threads::Threads)
set_target_properties(weir_verilated PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# weir_verilate(NAME DEPTH OPTION...): a library NAME, with match_unit as the class NAME of NAME.h.
function(weir_verilate name depth)
    set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(GLOB design ${here}/*.sv)
    add_custom_command(OUTPUT ${folder}.cpp ${folder}/${name}.h
        COMMAND ${CMAKE_COMMAND} -DVERILATOR=${VERILATOR} -DNAME=${name} -DDEPTH=${depth}
                -DFOLDER=${folder} "-DOPTIONS=${ARGN}" -P verilate.cmake
        DEPENDS ${design} ${here}/sources.f ${here}/verilate.cmake
        WORKING_DIRECTORY ${here}
        COMMENT "Verilating match_unit with ${depth} entries"
        VERBATIM)
    add_library(${name} STATIC ${folder}.cpp)
    target_include_directories(${name} SYSTEM PUBLIC ${folder})
    target_compile_options(${name} PRIVATE -w -g0 -fno-sanitize=all)
    target_link_libraries(${name} PUBLIC weir_verilated)
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

# A waveform shows the ports and the control signals, but not the stored entries.
weir_verilate(Vunit ${WEIR_RTL_DEPTH} --trace --trace-structs --trace-max-array 1 --no-trace-params
    --trace-max-width 4096)

add_library(weir-rtl MODULE plugin.cpp)
target_compile_definitions(weir-rtl PRIVATE RTL_DEPTH=${WEIR_RTL_DEPTH})
target_link_libraries(weir-rtl PRIVATE Vunit)
target_link_options(weir-rtl PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/plugin.map LINKER:--gc-sections)
set_target_properties(weir-rtl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${plugins})
install(TARGETS weir-rtl LIBRARY DESTINATION ${WEIR_PLUGIN_DIR})
