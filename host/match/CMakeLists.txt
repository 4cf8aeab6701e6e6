target_sources(weir_sources INTERFACE adverts.c overflow.c matcher.c spill.c)
