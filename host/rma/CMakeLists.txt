target_sources(weir_sources INTERFACE
    access.c atomic.c buckets.c failure.c fence.c group.c held.c hoses.c id_table.c put_get.c
    region.c rma.c serve.c waiting.c window.c)
install(FILES ../include/weir_rma.h TYPE INCLUDE)
