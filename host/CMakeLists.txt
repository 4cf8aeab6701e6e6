add_subdirectory(base)
add_subdirectory(buffer)
add_subdirectory(daemon)
add_subdirectory(transport)
add_subdirectory(memory)
add_subdirectory(match)
add_subdirectory(wire)
add_subdirectory(worker)
add_subdirectory(protocol)
add_subdirectory(message)
add_subdirectory(rma)
add_subdirectory(collective)
add_subdirectory(trace)
add_subdirectory(settings)
add_subdirectory(report)
add_subdirectory(core)
target_compile_definitions(weir_sources INTERFACE WEIR_VERSION="${PROJECT_VERSION}")

# What programs link: only weir_* is visible.
add_library(weir SHARED)
target_link_libraries(weir PRIVATE weir_sources Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(weir PRIVATE -fno-semantic-interposition -fno-plt)
target_link_options(weir PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/weir.map
    LINKER:-z,nodelete) # the service thread may outlive a dlclose()
set_target_properties(weir PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION 0
    INTERPROCEDURAL_OPTIMIZATION ${WEIR_LTO}
    EXPORT_COMPILE_COMMANDS OFF)

# The same code with its internals in reach, for Weir's own programs and tests.
add_library(weir_internal STATIC)
target_link_libraries(weir_internal PRIVATE weir_sources PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

install(TARGETS weir)
install(FILES include/weir.h include/weir_coll.h TYPE INCLUDE)

add_subdirectory(adapters)
add_subdirectory(selftest)
add_subdirectory(cli)

# All that `weir run` uses with the embedded engine, as far as this machine can build it.
add_custom_target(weir-for-mpi)
foreach(part weir-command weir-fi weir-pml-selector weir-pmpi)
    if(TARGET ${part})
        add_dependencies(weir-for-mpi ${part})
    endif()
endforeach()
