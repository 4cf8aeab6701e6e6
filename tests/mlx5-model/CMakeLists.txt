# The mlx5 device model: bin/with-mlx5-model and the library that it preloads. It is not installed.

include(CheckIncludeFile)
check_include_file(infiniband/mlx5dv.h HAVE_MLX5DV_H)
if(NOT HAVE_MLX5DV_H)
    weir_leave_out("the mlx5 device model" libibverbs-dev)
    return()
endif()

# The library enters programs that have no sanitizer's runtime, so it needs none.
add_library(mlx5_model_preload MODULE client.c preload/device.c preload/interpose.c)
target_compile_options(mlx5_model_preload PRIVATE -fno-sanitize=all)
target_link_options(mlx5_model_preload PRIVATE -fno-sanitize=all)
target_link_libraries(mlx5_model_preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(mlx5_model_preload PROPERTIES OUTPUT_NAME mlx5-model)

add_executable(with-mlx5-model launcher.c client.c
    card/commands.c card/completion.c card/context.c card/doorbell.c card/events.c card/fabric.c card/memory.c
    card/port.c card/queue_pair.c card/receive.c card/report.c card/request.c card/requester.c
    card/responder.c card/server.c card/settings.c card/states.c card/xrc.c
    card/copy.c card/firmware.c card/ioctl.c card/keys.c)
target_compile_definitions(with-mlx5-model PRIVATE
    PRELOAD_FROM_PROGRAM="../${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:mlx5_model_preload>")
# The card has one thread, and ThreadSanitizer rejects its fences against other processes.
target_compile_options(with-mlx5-model PRIVATE -fno-sanitize=thread)
target_link_options(with-mlx5-model PRIVATE -fno-sanitize=thread)
add_dependencies(with-mlx5-model mlx5_model_preload)

# For tests that read the card's counts: tests/mlx5-model/counts.h.
add_library(mlx5_model_counts STATIC counts.c client.c)

if(COMMAND weir_test)
    add_subdirectory(tests)
endif()
