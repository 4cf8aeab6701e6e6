pkg_check_modules(MODEL_VERBS REQUIRED IMPORTED_TARGET libibverbs libmlx5)
set(model $<TARGET_FILE:with-mlx5-model>)

# These programs use only verbs, so they do not link Weir.
function(model_test_program name)
    add_executable(test-${name} ends.c ${PROJECT_SOURCE_DIR}/tests/support/seed.c ${ARGN})
    target_link_libraries(test-${name} PRIVATE PkgConfig::CMOCKA PkgConfig::MODEL_VERBS)
    set_target_properties(test-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
    add_dependencies(test-${name} with-mlx5-model)
endfunction()

model_test_program(verbs-behaviour behaviour.c errors.c transfers.c)
set(behaviour $<TARGET_FILE:test-verbs-behaviour>)
weir_test(model-behaviour-infiniband model ${model} ${behaviour})
weir_test(model-behaviour-roce model env MLX5_MODEL_LINK=roce ${model} ${behaviour} 3)
weir_test(model-behaviour-roce-v1 model env MLX5_MODEL_LINK=roce ${model} ${behaviour} 0)
include(${PROJECT_SOURCE_DIR}/tests/rigs/guest.cmake)
weir_guest_command(verbs-behaviour ${behaviour} 1 rxe0 rxe1)

model_test_program(mlx5-card card.c direct.c fabric.c processes.c settings.c xrc.c)
target_link_libraries(test-mlx5-card PRIVATE mlx5_model_counts Threads::Threads)
weir_test(model-card model ${model} $<TARGET_FILE:test-mlx5-card>)

weir_test(model-launcher model ${CMAKE_CURRENT_SOURCE_DIR}/launcher ${model})

foreach(kind rc srq ud xsrq)
    set(pingpong ${model} ${CMAKE_CURRENT_SOURCE_DIR}/pingpong ibv_${kind}_pingpong)
    weir_test(model-${kind}-pingpong model ${pingpong} -n 100)
    weir_test(model-${kind}-pingpong-events model env MLX5_MODEL_LINK=roce ${pingpong} -e -g 3)
endforeach()
