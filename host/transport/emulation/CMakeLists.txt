target_sources(weir_sources INTERFACE emulation.c initiator.c key_table.c target.c)
