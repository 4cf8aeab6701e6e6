target_sources(weir_sources INTERFACE buffer.c layout.c span.c walk.c)
