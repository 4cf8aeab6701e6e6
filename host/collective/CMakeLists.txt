add_subdirectory(algorithms)
target_sources(weir_sources INTERFACE
    blocks.c collectives.c direct.c failure.c help.c inquiry.c observe.c offload.c offloaded.c
    plan.c room.c run.c straight.c team.c)
