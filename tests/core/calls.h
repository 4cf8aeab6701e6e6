/* Everything that Weir's binaries import. A test fails if one of them imports anything else. */
#ifndef WEIR_TESTS_CORE_CALLS_H
#define WEIR_TESTS_CORE_CALLS_H

/* clang-format off */

/* CALL(name, what it returns when it fails, errno) */
#define FALLIBLE_CALLS(CALL) \
    CALL(aligned_alloc, 0, ENOMEM) CALL(asprintf, -1, ENOMEM) CALL(calloc, 0, ENOMEM) \
    CALL(malloc, 0, ENOMEM) CALL(posix_memalign, ENOMEM, ENOMEM) CALL(realloc, 0, ENOMEM) \
    CALL(reallocarray, 0, ENOMEM) CALL(strdup, 0, ENOMEM) CALL(strndup, 0, ENOMEM) \
    CALL(setenv, -1, ENOMEM) CALL(dlopen, 0, ENOMEM) CALL(fi_dupinfo, 0, ENOMEM) \
    CALL(on_exit, -1, ENOMEM) CALL(tsearch, 0, ENOMEM) \
    \
    CALL(madvise, -1, EAGAIN) CALL(mmap, -1, ENOMEM) CALL(mprotect, -1, ENOMEM) \
    CALL(shmat, -1, ENOMEM) CALL(shmget, -1, ENOSPC) CALL(process_vm_readv, -1, ENOMEM) \
    CALL(process_vm_writev, -1, ENOMEM) \
    \
    CALL(fgets, 0, EIO) CALL(fmemopen, 0, ENOMEM) CALL(fopen, 0, EMFILE) CALL(fwrite, 0, ENOMEM) \
    CALL(getdelim, -1, ENOMEM) CALL(__getdelim, -1, ENOMEM) CALL(getline, -1, ENOMEM) \
    CALL(open_memstream, 0, ENOMEM) \
    \
    CALL(access, -1, ENOMEM) CALL(fcntl, -1, ENOLCK) CALL(flock, -1, ENOLCK) \
    CALL(fstat, -1, ENOMEM) CALL(fstatfs, -1, ENOMEM) CALL(ftruncate, -1, ENOSPC) \
    CALL(getcwd, 0, ENOMEM) CALL(ioctl, -1, ENOMEM) CALL(lstat, -1, ENOMEM) \
    CALL(mkdir, -1, ENOSPC) CALL(open, -1, EMFILE) CALL(pread, -1, EIO) CALL(pwrite, -1, ENOSPC) \
    CALL(read, -1, EIO) CALL(readlink, -1, ENOMEM) CALL(realpath, 0, ENOMEM) \
    CALL(stat, -1, ENOMEM) CALL(unlink, -1, EIO) CALL(write, -1, ENOSPC) \
    CALL(glob, 1, ENOMEM) CALL(vasprintf, -1, ENOMEM) \
    \
    CALL(accept4, -1, EMFILE) CALL(bind, -1, ENOMEM) CALL(connect, -1, ENOBUFS) \
    CALL(getaddrinfo, EAI_MEMORY, ENOMEM) CALL(getsockname, -1, ENOBUFS) \
    CALL(getsockopt, -1, ENOBUFS) CALL(listen, -1, ENOBUFS) CALL(recv, -1, ENOMEM) \
    CALL(send, -1, ENOBUFS) CALL(sendto, -1, ENOBUFS) CALL(setsockopt, -1, ENOMEM) \
    CALL(socket, -1, EMFILE) CALL(getifaddrs, -1, ENOMEM) CALL(recvmsg, -1, ENOMEM) \
    CALL(sendmsg, -1, ENOBUFS) CALL(getpeername, -1, ENOBUFS) \
    \
    CALL(epoll_create1, -1, EMFILE) CALL(epoll_ctl, -1, ENOMEM) CALL(epoll_wait, -1, EINTR) \
    CALL(eventfd, -1, EMFILE) CALL(poll, -1, ENOMEM) \
    CALL(ppoll, -1, ENOMEM) CALL(sem_wait, -1, EINTR) CALL(signalfd, -1, EMFILE) \
    CALL(timerfd_create, -1, EMFILE) CALL(timerfd_settime, -1, EINVAL) \
    \
    CALL(gethostname, -1, ENAMETOOLONG) CALL(getrandom, -1, ENOSYS) CALL(prctl, -1, EINVAL) \
    CALL(pthread_create, EAGAIN, EAGAIN) CALL(pthread_setaffinity_np, EINVAL, EINVAL) \
    CALL(pthread_setname_np, ENOENT, ENOENT) CALL(sched_getaffinity, -1, EINVAL) \
    CALL(sched_setaffinity, -1, EINVAL) CALL(setrlimit, -1, EPERM) \
    CALL(pthread_key_create, EAGAIN, EAGAIN) CALL(pthread_setspecific, ENOMEM, ENOMEM) \
    CALL(__register_atfork, ENOMEM, ENOMEM) CALL(syscall, -1, ENOMEM) \
    \
    CALL(ibv_alloc_pd, 0, ENOMEM) CALL(ibv_create_ah, 0, ENOMEM) \
    CALL(ibv_create_comp_channel, 0, EMFILE) CALL(ibv_create_cq, 0, ENOMEM) \
    CALL(ibv_create_qp, 0, ENOMEM) CALL(ibv_create_srq, 0, ENOMEM) \
    CALL(ibv_fork_init, ENOMEM, ENOMEM) CALL(ibv_get_cq_event, -1, EAGAIN) \
    CALL(ibv_get_device_list, 0, ENOMEM) CALL(ibv_modify_qp, ENOMEM, ENOMEM) \
    CALL(ibv_open_device, 0, EMFILE) CALL(ibv_query_device, ENOMEM, ENOMEM) \
    CALL(_ibv_query_gid_ex, ENOMEM, ENOMEM) CALL(ibv_query_port, ENOMEM, ENOMEM) \
    CALL(ibv_query_qp, ENOMEM, ENOMEM) CALL(ibv_reg_mr, 0, ENOMEM) \
    CALL(ibv_reg_mr_iova2, 0, ENOMEM) CALL(ibv_query_pkey, -1, EMFILE) \
    CALL(ibv_get_async_event, -1, EAGAIN) CALL(ibv_modify_srq, ENOMEM, ENOMEM) \
    CALL(if_indextoname, 0, EMFILE) CALL(getcpu, -1, ENOSYS) \
    \
    CALL(rte_eal_init, -1, ENOMEM) CALL(rte_eal_remote_launch, -EBUSY, EBUSY) \
    CALL(rte_hash_create, 0, ENOMEM) CALL(rte_ring_create_elem, 0, ENOMEM) \
    CALL(rte_malloc_heap_create, -1, ENOSPC) CALL(rte_malloc_heap_memory_add, -1, ENOSPC) \
    CALL(rte_malloc_get_socket_stats, -1, EINVAL)

/* Patterns, as for a shell. */
static const char *const INFALLIBLE_CALLS[] = {
    /* They give back what Weir holds. shmctl() fails only for a segment that is gone. */
    "free", "freeaddrinfo", "close", "fclose", "dlclose", "munmap", "shmdt", "shmctl",
    "fi_freeinfo", "ibv_ack_*", "ibv_close_*", "ibv_de*", "ibv_free_*", "rte_hash_free",
    "freeifaddrs", "globfree", "malloc_trim", "shutdown", "tdelete",
    /* They compute, or look up what the process has. A table of rte_hash grows before it is full. */
    "_*", "mem*", "str*", "bcmp", "to*er", "qsort", "bsearch", "rand_r", "*snprintf", "inet_?to?",
    "gai_strerror", "dladdr*", "basename", "dlerror", "dlsym", "dlvsym", "dl_iterate_phdr", "*getenv", "unsetenv",
    "environ", "program_invocation_*", "getauxval", "getpagesize", "sysconf", "feof", "ferror",
    "fileno", "sig*set", "fi_param_define", "fi_version", "ibv_*_str", "ibv_get_device_name",
    "ibv_is_fork_initialized", "ibv_qp_to_qp_ex", "per_lcore_*", "rte_hash_*_key*",
    "rte_hash_lookup*", "rte_ring_get_*", "rte_ring_init", "rte_strerror", "tfind", "nettle_*",
    "rte_bus_find_by_name", "rte_hash_iterate", "rte_lcore_count", "rte_malloc_heap_get_socket",
    /* They fail only for a wrong argument, or end a pause early. */
    "clock_gettime", "get*id", "getrlimit", "getrusage", "uname", "sched_getcpu", "sched_yield",
    "*sleep", "pthread_cond_*", "pthread_detach", "pthread_join", "pthread_mutex*", "pthread_once",
    "pthread_self", "pthread_sigmask", "sem_init", "sem_post", "sem_clockwait", "sem_destroy",
    "signal", "sigprocmask",
    "eventfd_write", "eventfd_read", "rte_eal_mp_wait_lcore", "ftello", "lseek", "pthread_attr_*",
    /* A failure looks like the end of the file, and only the stream itself can tell them apart. */
    "getc", "ungetc",
    /* They print to the terminal, or to memory that fmemopen() or open_memstream() gave. */
    "printf", "[df]printf", "*put[cs]", "putchar", "std???",
    /* Weir's own, and MPI's. */
    "weir_*", "*MPI_*", "ompi_*", "opal_*", "mca_*",
};

/* clang-format on */

#endif
