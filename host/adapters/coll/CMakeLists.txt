# The component works on the PML's endpoint, peers and layouts, so one file holds both. Open MPI
# finds a component by its file's name, which a link supplies.
if(NOT TARGET weir-pml)
    return()
endif()
target_sources(weir-pml PRIVATE
    call.c component.c datatypes.c entries.c neighbours.c request.c teams.c)
target_link_libraries(weir-pml PRIVATE weir_mpi_collective)

get_target_property(folder weir-pml LIBRARY_OUTPUT_DIRECTORY)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK mca_pml_weir.so ${folder}/mca_coll_weir.so SYMBOLIC)
install(FILES ${folder}/mca_coll_weir.so DESTINATION ${WEIR_PLUGIN_DIR}/openmpi)
