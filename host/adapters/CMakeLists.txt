add_subdirectory(common)
add_subdirectory(ofi)
add_subdirectory(ompi)
add_subdirectory(pmpi)
