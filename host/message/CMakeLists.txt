target_sources(weir_sources INTERFACE
    daemon.c dispatch.c ending.c fast.c lifecycle.c local.c posted.c progress.c published.c receive.c
    send.c shared.c)
