target_sources(weir_sources INTERFACE
    access.c arena.c atomic.c attached.c buckets.c checked.c control.c direct.c epoch.c failure.c fence.c
    group.c held.c hoses.c id_table.c lock.c opening.c put_get.c region.c remote.c rma.c serve.c
    transfer.c waiting.c window.c)
install(FILES ../include/weir_rma.h TYPE INCLUDE)
