target_sources(weir_sources INTERFACE
    attach.c cross_memory.c channels.c connection.c keys.c operations.c ring_read.c ring_write.c
    segment.c shm.c staged.c watch.c wide.c witness.c)
