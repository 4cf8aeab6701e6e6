# Like the `coll` component, this one lives in the PML's file, under a link of its own.
if(NOT TARGET weir-pml)
    return()
endif()
target_sources(weir-pml PRIVATE accesses.c component.c epochs.c pieces.c request.c window.c)

get_target_property(folder weir-pml LIBRARY_OUTPUT_DIRECTORY)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK mca_pml_weir.so ${folder}/mca_osc_weir.so SYMBOLIC)
install(FILES ${folder}/mca_osc_weir.so DESTINATION ${WEIR_PLUGIN_DIR}/openmpi)
