target_sources(weir_sources INTERFACE
    endpoint.c gate.c operations.c placement.c registry.c service.c windows.c)
