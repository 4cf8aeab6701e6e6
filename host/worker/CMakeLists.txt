target_sources(weir_sources INTERFACE
    aliasing.c connect.c contexts.c credits.c group.c lifecycle.c link.c outbox.c peer.c request.c
    unexpected.c)
