# A PML is compiled against the headers of one Open MPI. selector.c keeps it from any other.
pkg_check_modules(PML_MPI IMPORTED_TARGET GLOBAL ompi-c>=4.1 ompi-c<5.1)
find_file(PML_MPI_HEADER ompi/mca/pml/pml.h PATHS ${PML_MPI_INCLUDE_DIRS} NO_DEFAULT_PATH)
find_file(PML_MPI_CONFIG opal_config.h PATHS ${PML_MPI_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT PML_MPI_FOUND OR NOT PML_MPI_HEADER OR NOT PML_MPI_CONFIG)
    weir_leave_out("the components for Open MPI 4.1 or 5.0" libopenmpi-dev)
    return()
endif()
# From version 5 on, its headers call PMIx directly.
if(PML_MPI_ompi-c_VERSION VERSION_GREATER_EQUAL 5)
    pkg_check_modules(PML_PMIX IMPORTED_TARGET GLOBAL pmix)
    if(NOT PML_PMIX_FOUND)
        weir_leave_out("the components for Open MPI 5.0" libpmix-dev)
        return()
    endif()
    target_link_libraries(PkgConfig::PML_MPI INTERFACE PkgConfig::PML_PMIX)
endif()
set(folder openmpi)

# What the `weir` command knows that library by.
file(STRINGS ${PML_MPI_CONFIG} package REGEX "^#define OPAL_PACKAGE_STRING")
string(REGEX REPLACE "^[^\"]*\"(.*)\"$" "\\1" package "${package}")
file(REAL_PATH ${pkgcfg_lib_PML_MPI_mpi} library)
find_program(PML_MPI_LAUNCHER NAMES mpirun.openmpi orterun mpirun
    PATHS ${PML_MPI_ompi-c_PREFIX}/bin NO_DEFAULT_PATH)
set_property(GLOBAL PROPERTY WEIR_OPEN_MPI_VERSION ${PML_MPI_ompi-c_VERSION})
set_property(GLOBAL PROPERTY WEIR_OPEN_MPI_PACKAGE "${package}")
set_property(GLOBAL PROPERTY WEIR_OPEN_MPI_LIBRARY ${library})
set_property(GLOBAL PROPERTY WEIR_OPEN_MPI_LAUNCHER ${PML_MPI_LAUNCHER})

add_library(weir-pml MODULE
    communicator.c component.c data.c errors.c layouts.c peers.c pml.c pool.c probe.c
    progress.c receive.c reductions.c request.c send.c teams.c timing.c turns.c veto.c waits.c)
target_link_libraries(weir-pml PRIVATE weir_plugin PkgConfig::PML_MPI)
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

# Open MPI finds veto.c's component by this name.
get_target_property(home weir-pml LIBRARY_OUTPUT_DIRECTORY)
file(MAKE_DIRECTORY ${home})
file(CREATE_LINK mca_pml_weir.so ${home}/mca_allocator_weir.so SYMBOLIC)
install(FILES ${home}/mca_allocator_weir.so DESTINATION ${WEIR_PLUGIN_DIR}/${folder})

add_library(weir-pml-selector MODULE selector.c)
target_include_directories(weir-pml-selector SYSTEM PRIVATE ${PML_MPI_INCLUDE_DIRS}
    ${PML_PMIX_INCLUDE_DIRS})
target_link_libraries(weir-pml-selector PRIVATE weir_plugin ${CMAKE_DL_LIBS})
target_compile_definitions(weir-pml-selector PRIVATE
    PML_PATH="${folder}/$<TARGET_FILE_NAME:weir-pml>")
add_dependencies(weir-pml-selector weir-pml)
set_target_properties(weir-pml-selector PROPERTIES
    PREFIX "" OUTPUT_NAME mca_hook_weir
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${WEIR_PLUGIN_DIR})
install(TARGETS weir-pml-selector DESTINATION ${WEIR_PLUGIN_DIR})
