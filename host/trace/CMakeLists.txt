target_sources(weir_sources INTERFACE clock.c live.c output.c trace.c)
