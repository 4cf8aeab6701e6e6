target_sources(weir_sources INTERFACE overflow.c matcher.c spill.c)
