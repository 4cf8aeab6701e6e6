if(NOT TARGET weir-fi)
    return()
endif()

add_library(ofi_rig STATIC rig.c)
target_link_libraries(ofi_rig PUBLIC PkgConfig::LIBFABRIC PkgConfig::CMOCKA)
target_compile_definitions(ofi_rig PRIVATE PLUGINS="${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR}")
add_dependencies(ofi_rig weir-fi)

foreach(name info objects tagged untagged one_sided completions threads)
    weir_unit_test(ofi-${name} ${name}.c)
    target_link_libraries(test-ofi-${name} PRIVATE ofi_rig)
endforeach()
