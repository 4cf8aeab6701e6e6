if(TARGET weir_rdma)
    target_sources(weir_sources INTERFACE verbs.c)
endif()
