target_sources(weir_commands PRIVATE compare.c estimate.c input.c trial.c)
target_link_libraries(weir_commands PUBLIC m)
