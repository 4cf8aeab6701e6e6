set(ENGINE_SOURCES hashed.c engine.c protocol.c publisher.c reduce.c schedule.c)
target_sources(weir_sources INTERFACE ${ENGINE_SOURCES})

# Fails to link if the engine needs anything from a C library.
if(NOT WEIR_SANITIZE)
    add_executable(engine-freestanding ${ENGINE_SOURCES})
    target_compile_options(engine-freestanding PRIVATE -ffreestanding -fno-stack-protector)
    target_link_options(engine-freestanding PRIVATE -nostdlib -static LINKER:--entry=engine_execute)
    set_target_properties(engine-freestanding PROPERTIES
        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
        POSITION_INDEPENDENT_CODE OFF
        EXPORT_COMPILE_COMMANDS OFF)
endif()
