target_sources(weir_sources INTERFACE
    courier.c job.c message.c report.c sampler.c stats_file.c stats_text.c tally.c)
