add_subdirectory(shm)
add_subdirectory(rdma)
add_subdirectory(verbs)
add_subdirectory(mlx5)
