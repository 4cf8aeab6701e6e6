# A PML is compiled against the headers of one Open MPI. selector.c keeps it from any other.
pkg_check_modules(OPEN_MPI_4 IMPORTED_TARGET GLOBAL ompi-c>=4.1 ompi-c<5)
find_file(OPEN_MPI_4_PML_HEADER ompi/mca/pml/pml.h PATHS ${OPEN_MPI_4_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT OPEN_MPI_4_FOUND OR NOT OPEN_MPI_4_PML_HEADER)
    weir_leave_out("the PML for Open MPI 4.1" libopenmpi-dev)
    return()
endif()
set(folder openmpi)

add_library(weir-pml MODULE
    communicator.c component.c data.c errors.c gpu_vote.c layouts.c peers.c pml.c pool.c probe.c
    progress.c receive.c reductions.c request.c send.c teams.c turns.c waits.c)
target_link_libraries(weir-pml PRIVATE weir_plugin PkgConfig::OPEN_MPI_4)
target_compile_options(weir-pml PRIVATE -fno-plt)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(weir-pml PRIVATE -mcx16) # for the inline free lists of Open MPI
endif()
# libweir keeps its log hook after Open MPI has unloaded its components.
target_link_options(weir-pml PRIVATE LINKER:-z,nodelete)
set_target_properties(weir-pml PROPERTIES
    PREFIX "" OUTPUT_NAME mca_pml_weir
    INTERPROCEDURAL_OPTIMIZATION ${WEIR_LTO}
    INSTALL_RPATH "$ORIGIN/../.."
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR}/${folder})
install(TARGETS weir-pml DESTINATION ${WEIR_PLUGIN_DIR}/${folder})

# Open MPI finds gpu_vote.c's component by this name.
get_target_property(home weir-pml LIBRARY_OUTPUT_DIRECTORY)
file(MAKE_DIRECTORY ${home})
file(CREATE_LINK mca_pml_weir.so ${home}/mca_allocator_weir.so SYMBOLIC)
install(FILES ${home}/mca_allocator_weir.so DESTINATION ${WEIR_PLUGIN_DIR}/${folder})

add_library(weir-pml-selector MODULE selector.c)
target_include_directories(weir-pml-selector SYSTEM PRIVATE ${OPEN_MPI_4_INCLUDE_DIRS})
target_link_libraries(weir-pml-selector PRIVATE weir_plugin ${CMAKE_DL_LIBS})
target_compile_definitions(weir-pml-selector PRIVATE
    PML_PATH="${folder}/$<TARGET_FILE_NAME:weir-pml>")
add_dependencies(weir-pml-selector weir-pml)
set_target_properties(weir-pml-selector PROPERTIES
    PREFIX "" OUTPUT_NAME mca_hook_weir
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
install(TARGETS weir-pml-selector DESTINATION ${WEIR_PLUGIN_DIR})
