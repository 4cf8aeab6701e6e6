target_sources(weir_commands PRIVATE
    collectives.c culprits.c generated.c linked.c patterns.c plot.c profile.c recorded.c replay.c report.c
    report_json.c size.c study.c workload.c)
