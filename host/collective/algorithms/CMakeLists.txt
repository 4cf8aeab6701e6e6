target_sources(weir_sources INTERFACE draft.c)
