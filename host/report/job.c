#include "host/report/job.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/report/message.h"

enum { DEEPEST_WRAPPING = 16, STAT_PARENT = 4, STAT_START_TIME = 22 };

static const char PROCESS_PREFIX[] = "process-";

/* FNV-1a. The name is hashed because some launchers' job keys are not for publishing. */
static uint64_t mix(uint64_t hash, const char *text, size_t length)
{
    for (size_t i = 0; i <= length; i++)
        hash = (hash ^ (i < length ? (unsigned char)text[i] : 0xffU)) * UINT64_C(0x100000001b3);
    return hash;
}

/* Leaves the hash as it is if the variable is unset. */
static uint64_t mix_variable(uint64_t hash, const char *name)
{
    const char *value = getenv(name);
    return value ? mix(hash, value, strlen(value)) : hash;
}

static int32_t number_variable(const char *name, int32_t fallback)
{
    const char *text = getenv(name);
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : -1;
    return value >= 0 && value < MOST_RANKS && end != text && !*end ? (int32_t)value : fallback;
}

static size_t read_process_file(int32_t pid, const char *name, char *text, size_t capacity)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    size_t length = count < 0 ? 0 : (size_t)count;
    text[length] = '\0';
    return length;
}

/* A field of /proc/PID/stat, numbered as in proc(5). Zero if the process has ended. */
static uint64_t process_field(int32_t pid, int number)
{
    char text[1024];
    read_process_file(pid, "stat", text, sizeof text);
    const char *field = strrchr(text, ')');
    if (!field || strncmp(field, ") Z", 3) == 0)
        return 0;
    for (int i = 2; field && i < number; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

bool process_lives(int32_t pid)
{
    return process_field(pid, STAT_START_TIME) != 0;
}

static void find_host(char host[HOST_NAME_SIZE])
{
    memset(host, 0, HOST_NAME_SIZE);
    if (gethostname(host, HOST_NAME_SIZE - 1) != 0 || !*host)
        *host = '_';
    for (char *letter = host; *letter; letter++)
        if (!strchr(HOST_LETTERS, *letter))
            *letter = '_';
}

static struct job_name process_name(int32_t pid)
{
    char host[HOST_NAME_SIZE];
    find_host(host);
    struct job_name name;
    snprintf(name.text, sizeof name.text, "%s%d-%016" PRIx64, PROCESS_PREFIX, pid,
             mix(process_field(pid, STAT_START_TIME), host, strlen(host)));
    return name;
}

bool job_founder_lives(const struct job_name *name)
{
    if (strncmp(name->text, PROCESS_PREFIX, strlen(PROCESS_PREFIX)) != 0)
        return false;
    int32_t pid = (int32_t)strtol(name->text + strlen(PROCESS_PREFIX), NULL, 10);
    return strcmp(process_name(pid).text, name->text) == 0;
}

static uint64_t open_mpi_key(void)
{
    uint64_t key = mix_variable(0, "OMPI_MCA_orte_precondition_transports");
    const char *space = getenv("PMIX_NAMESPACE");
    if (key != 0 || !space)
        return key;
    /* What follows the @ differs in spawned processes. What precedes it holds a process id, which
     * repeats in containers; on one host the server's port tells such jobs apart. */
    key = mix(0, space, strcspn(space, "@"));
    if (number_variable("OMPI_COMM_WORLD_LOCAL_SIZE", 0) ==
        number_variable("OMPI_COMM_WORLD_SIZE", 1))
        key = mix_variable(key, "PMIX_SERVER_URI2");
    return key;
}

/* Hydra gives its ranks no job name, but all its proxies are told the same control port. */
static uint64_t hydra_key(void)
{
    static const char option[] = "--control-port";
    int32_t pid = getppid();
    for (int depth = 0; pid > 0 && depth < DEEPEST_WRAPPING; depth++) {
        char words[4096];
        size_t length = read_process_file(pid, "cmdline", words, sizeof words);
        const char *found = memmem(words, length, option, sizeof option);
        if (found && strstr(words, "hydra_pmi_proxy"))
            return mix(0, found + sizeof option, strlen(found + sizeof option));
        pid = (int32_t)process_field(pid, STAT_PARENT);
    }
    return 0;
}

static uint64_t slurm_key(void)
{
    return mix_variable(mix_variable(mix_variable(0, "SLURM_JOB_ID"), "SLURM_STEP_ID"),
                        "SLURM_RESTART_COUNT");
}

static uint64_t pmi_key(void)
{
    static const char *const names[] = {"PMIX_NAMESPACE", "PMI_JOBID", "FLUX_JOB_ID", "PALS_APID"};
    uint64_t key = hydra_key();
    for (size_t i = 0; key == 0 && i < COUNT_OF(names); i++)
        key = mix_variable(0, names[i]);
    return key != 0 ? key : slurm_key();
}

/* A batch script and an interactive shell have SLURM_PROCID too, and are no ranks. */
static bool in_slurm_step(void)
{
    return number_variable("SLURM_STEP_ID", -1) >= 0 && !getenv("SLURM_PTY_PORT");
}

static bool is_more_than(int32_t size, const char *local_size)
{
    return size > number_variable(local_size, size);
}

/* The innermost launcher comes first: mpirun's ranks inherit Slurm's variables. */
static uint64_t ask_launcher(struct job *job)
{
    int32_t *rank = &job->self.rank;
    *rank = number_variable("OMPI_COMM_WORLD_RANK", NO_RANK);
    job->size = number_variable("OMPI_COMM_WORLD_SIZE", 0);
    job->spans_hosts = is_more_than(job->size, "OMPI_COMM_WORLD_LOCAL_SIZE");
    if (*rank != NO_RANK)
        return open_mpi_key();
    *rank = number_variable("PMI_RANK", NO_RANK);
    job->size = number_variable("PMI_SIZE", 0);
    job->spans_hosts = getenv("MPI_LOCALNRANKS")
                           ? is_more_than(job->size, "MPI_LOCALNRANKS")
                           : in_slurm_step() && number_variable("SLURM_STEP_NUM_NODES", 1) > 1;
    if (*rank != NO_RANK)
        return pmi_key();
    if (in_slurm_step()) {
        *rank = number_variable("SLURM_PROCID", NO_RANK);
        job->size = number_variable("SLURM_STEP_NUM_TASKS", number_variable("SLURM_NTASKS", 0));
        return slurm_key();
    }
    *rank = number_variable("PMIX_RANK", NO_RANK);
    return *rank != NO_RANK ? pmi_key() : 0;
}

void job_identify(struct job *job)
{
    memset(job, 0, sizeof *job);
    job->self.pid = getpid();
    find_host(job->self.host);
    uint64_t key = ask_launcher(job);
    job->launched = key != 0;
    /* Namespaces differ in their last digit, which only a multiplication carries to the top. */
    const uint64_t world = mix_variable(mix_variable(key, "PMIX_NAMESPACE"), "PMI_SPAWNED");
    job->world = (uint16_t)(world * UINT64_C(0x9e3779b97f4a7c15) >> 48);
    if (job->launched)
        snprintf(job->name.text, sizeof job->name.text, "%016" PRIx64, key);
    else
        job->name = process_name(job->self.pid);
}
