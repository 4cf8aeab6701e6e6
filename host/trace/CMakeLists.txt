target_sources(weir_sources INTERFACE clock.c live.c output.c trace.c)

# Only programs read traces, so this stays out of the library.
add_library(weir_trace_reader STATIC folder.c printable.c reader.c)
target_link_libraries(weir_trace_reader PUBLIC weir_internal)
