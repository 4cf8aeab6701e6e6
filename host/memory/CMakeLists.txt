target_sources(weir_sources INTERFACE
    cache.c forecast.c helper.c limit.c mappings.c memory.c pool.c watch.c)
# The watcher runs until the process ends, so dlclose() must leave its code in place.
target_link_options(weir_sources INTERFACE LINKER:-z,nodelete)
