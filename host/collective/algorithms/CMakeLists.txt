target_sources(weir_sources INTERFACE alltoall.c broadcast.c build.c circulant.c draft.c gather.c
    neighbors.c party.c reduce.c tree.c)
