target_sources(weir_sources INTERFACE error.c idle.c random.c reduction.c thread.c)
