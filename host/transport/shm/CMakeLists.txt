target_sources(weir_sources INTERFACE
    attach.c channels.c connection.c cross_memory.c emulated.c health.c keys.c operations.c
    ring_read.c ring_write.c room.c segment.c shm.c stores.c watch.c wide.c witness.c)
