target_sources(weir_commands PRIVATE inquiry.c near_miss.c queues.c snapshot.c top.c)
