target_sources(weir_sources INTERFACE checker.c error.c idle.c random.c reduction.c subnet.c thread.c)
