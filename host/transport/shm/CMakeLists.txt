target_sources(weir_sources INTERFACE
    attach.c connection.c keys.c operations.c ring.c segment.c shm.c staged.c watch.c)
