# What the plug-ins share. They see only libweir's public calls, so they read the settings anew.
add_library(weir_plugin STATIC gpu.c log.c settings.c timing.c window_pieces.c
    ../../settings/parse.c ../../settings/rows.c ../../settings/sources.c)
target_link_libraries(weir_plugin PUBLIC weir Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(weir_plugin PROPERTIES POSITION_INDEPENDENT_CODE ON)
