weir_need_mpi("the MPI tests")

# A second installation, whose provider, PML and layer for MPICH have their assertions on.
set(checked ${CMAKE_CURRENT_BINARY_DIR}/checked)
function(weir_checked_plugin original folder)
    get_target_property(home ${original} SOURCE_DIR)
    get_target_property(sources ${original} SOURCES)
    list(TRANSFORM sources PREPEND ${home}/ REGEX "^[^/]")
    add_library(${original}-checked MODULE ${sources})
    foreach(property LINK_LIBRARIES LINK_OPTIONS COMPILE_OPTIONS COMPILE_DEFINITIONS)
        get_property(value TARGET ${original} PROPERTY ${property})
        set_property(TARGET ${original}-checked PROPERTY ${property} ${value})
    endforeach()
    target_compile_definitions(${original}-checked PRIVATE WEIR_ASSERTIONS)
    set_target_properties(${original}-checked PROPERTIES
        PREFIX "" OUTPUT_NAME $<TARGET_FILE_PREFIX:${original}>$<TARGET_FILE_BASE_NAME:${original}>
        LIBRARY_OUTPUT_DIRECTORY ${checked}/${WEIR_PLUGIN_DIR}/${folder} EXPORT_COMPILE_COMMANDS OFF)
    add_dependencies(checked-plugins ${original}-checked)
endfunction()

set(plugins $<TARGET_FILE:weir-mpi> $<TARGET_FILE:weir-pmpi> $<TARGET_FILE:weir-mpi-openmpi>
    $<TARGET_FILE:weir-patches>)
if(TARGET weir-pml)
    list(APPEND plugins $<TARGET_FILE:weir-pml-selector>)
endif()
file(MAKE_DIRECTORY ${checked}/${CMAKE_INSTALL_BINDIR} ${checked}/${WEIR_PLUGIN_DIR})
add_custom_target(checked-plugins ALL
    COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:weir-command> ${checked}/${CMAKE_INSTALL_BINDIR}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${plugins} ${checked}/${WEIR_PLUGIN_DIR})
weir_checked_plugin(weir-fi .)
weir_checked_plugin(weir-mpi-mpich .)

set(script ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/suite.py)
set(suite ${script} --build ${PROJECT_BINARY_DIR})
set(checked_suite ${script} --build ${checked})
foreach(library ompi4 ompi5 mpich5)
    foreach(group matchcheck features)
        weir_test(mpi-${library}-${group} mpi ${suite} --library ${library} ${group})
    endforeach()
    foreach(group faults delivery)
        weir_test(mpi-${library}-${group} mpi ${checked_suite} --library ${library} ${group})
    endforeach()
endforeach()
weir_test(mpi-checkers mpi ${suite} --library ompi4 --library mpich5 checkers)
weir_test(mpi-late mpi ${checked_suite} late)
foreach(library ompi5 mpich5)
    weir_test(mpi-${library}-layer mpi ${checked_suite} --library ${library} layer coll osc)
    weir_test(mpi-${library}-provider mpi ${checked_suite} --library ${library} "--options=--adapter provider"
        matchcheck/2-ranks/capacity-4 faults/matching/capacity-1 faults/dead-sender/default
        delivery/freed-sends/default features/threads/default features/windows/single)
endforeach()
# These have the back end, or the library, of the tests above.
weir_test(mpi-layer-others mpi ${checked_suite} --library mpich4 --library abi5 --library ompi4
    matchcheck/2-ranks/capacity-4 layer/modes layer/datatypes/staged coll/check/3-ranks/default
    osc/check/default/3-ranks)
weir_test(mpi-mpich4-features mpi ${suite} --library mpich4 features/fortran features/windows/single)
weir_test(mpi-ompi4-workloads mpi ${suite} --library ompi4 workloads)
if(TARGET weir-pml)
    weir_checked_plugin(weir-pml openmpi)
    file(MAKE_DIRECTORY ${checked}/${WEIR_PLUGIN_DIR}/openmpi)
    foreach(framework allocator coll osc)
        file(CREATE_LINK mca_pml_weir.so ${checked}/${WEIR_PLUGIN_DIR}/openmpi/mca_${framework}_weir.so SYMBOLIC)
    endforeach()
    weir_test(mpi-components mpi ${checked_suite} --library ompi4 components)
    weir_test(mpi-coll mpi ${checked_suite} --library ompi4 coll)
    weir_test(mpi-osc mpi ${checked_suite} --library ompi4 osc)
    foreach(engine dpu rtl)
        if(TARGET weir-${engine})
            weir_test(mpi-osc-${engine} mpi ${suite} --library ompi4 osc-${engine})
        endif()
    endforeach()
    if(TARGET with-mlx5-model)
        weir_test(mpi-osc-mlx5 mpi ${suite} --library ompi4 --wrapper $<TARGET_FILE:with-mlx5-model> osc-mlx5)
    endif()
    weir_test(mpi-pml mpi ${checked_suite} --library ompi4 pml)
    weir_test(mpi-pml-off mpi ${checked_suite} --library ompi4 pml-off)
    weir_test(mpi-ompi4-libfabric mpi ${suite} --library ompi4 "--options=--pml off"
        matchcheck/2-ranks/capacity-4 matchcheck/4-ranks/default faults/*/capacity-1
        faults/dead-sender/default features/threads/default features/collectives/default
        features/windows/single features/mpi4py workloads/lammps/default)
endif()

# The harness compiles the programs, once for each library. This target is for the linters.
if(OPEN_MPI_FOUND)
    file(GLOB programs CONFIGURE_DEPENDS programs/*.c)
    add_library(mpi_programs OBJECT ${programs} ${PROJECT_SOURCE_DIR}/bench/matchbench.c
        ${PROJECT_SOURCE_DIR}/bench/patternbench.c ${PROJECT_SOURCE_DIR}/bench/crowded/incast.c)
    target_link_libraries(mpi_programs PRIVATE PkgConfig::OPEN_MPI)
endif()
