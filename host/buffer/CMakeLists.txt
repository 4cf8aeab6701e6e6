target_sources(weir_sources INTERFACE buffer.c checked.c layout.c span.c walk.c)
