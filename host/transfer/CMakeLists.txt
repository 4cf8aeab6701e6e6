target_sources(weir_sources INTERFACE
    address.c arrive.c assist.c outbox.c peer.c receive.c rendezvous.c request.c send.c transfer.c)
