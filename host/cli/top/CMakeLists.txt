target_sources(weir_commands PRIVATE snapshot.c top.c)
