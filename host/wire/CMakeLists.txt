target_sources(weir_sources INTERFACE address.c)
