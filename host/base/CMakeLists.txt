target_sources(weir_sources INTERFACE error.c random.c)
