target_sources(weir_sources INTERFACE locate.c place.c)
