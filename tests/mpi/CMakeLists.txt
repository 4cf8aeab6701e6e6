weir_need_mpi("the MPI tests")

set(suite ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/suite.py --build ${PROJECT_BINARY_DIR})
foreach(library ompi4 ompi5 mpich5)
    foreach(group matchcheck faults delivery features)
        weir_test(mpi-${library}-${group} mpi ${suite} --library ${library} ${group})
    endforeach()
endforeach()
weir_test(mpi-late mpi ${suite} late)
weir_test(mpi-ompi4-workloads mpi ${suite} --library ompi4 workloads)
if(TARGET weir-pml)
    weir_test(mpi-pml mpi ${suite} --library ompi4 pml)
    weir_test(mpi-pml-off mpi ${suite} --library ompi4 pml-off)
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
