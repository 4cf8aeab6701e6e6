target_sources(weir_sources INTERFACE absent.c)
