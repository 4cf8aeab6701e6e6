target_sources(weir_sources INTERFACE
    eager.c get.c pipeline.c put.c race.c rendezvous.c tuple.c
    movement.c receiving.c sending.c table.c)
