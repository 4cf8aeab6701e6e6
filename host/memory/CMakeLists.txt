target_sources(weir_sources INTERFACE memory.c)
