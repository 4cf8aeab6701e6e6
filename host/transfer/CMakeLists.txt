target_sources(weir_sources INTERFACE
    address.c arrive.c assist.c contexts.c credits.c express.c group.c link.c outbox.c peer.c receive.c remote.c rendezvous.c request.c
    send.c transfer.c tuple_receive.c tuple_send.c)
