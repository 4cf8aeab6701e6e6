target_sources(weir_sources INTERFACE
    census.c chores.c collectives.c endpoint.c gate.c hooks.c operations.c placement.c profile.c registry.c
    service.c tcp_path.c watch.c windows.c
    window_accesses.c window_epochs.c)
