target_sources(weir_sources INTERFACE parse.c rows.c sources.c)
