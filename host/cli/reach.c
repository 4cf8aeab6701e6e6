#include "host/cli/reach.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/file.h"
#include "host/cli/command.h"
#include "host/settings/parse.h"

static const char MPI_LAUNCHERS[] = "mpirun|mpiexec|orterun|prterun|oshrun";
static const char REMOTE_LAUNCHERS[] = "srun|ssh|prun|aprun|jsrun|flux|pdsh";
static const char INTERPRETERS[] = "sh|bash|dash|zsh|ksh|csh|tcsh|make|python|python3|perl";
static const char HOST_OPTIONS[] = "h|host|hosts|hostlist";
/* Options and parameters that name a file which may list hosts. */
static const char FILE_OPTIONS[] = "f|hostfile|machinefile|default-hostfile|rankfile|rf|app|"
                                   "configfile|orte_default_hostfile|prte_default_hostfile";
static const char *const HOST_VARIABLES[] = {
    "SLURM_JOB_ID",    "PBS_NODEFILE",
    "LSB_JOBID",       "PE_HOSTFILE",
    "FLUX_URI",        "COBALT_NODEFILE",
    "HYDRA_HOST_FILE", "OMPI_MCA_orte_default_hostfile",
    "LOADL_STEP_ID",   "PRTE_MCA_prte_default_hostfile",
};

/* /usr/bin/mpirun.openmpi is an mpirun. */
static bool is_program(const char *word, const char *names)
{
    const char *slash = strrchr(word, '/');
    const char *name = slash ? slash + 1 : word;
    char stem[32];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, "."), name);
    return parse_choice(stem, names) >= 0;
}

bool command_is_launcher(char *const *words)
{
    return is_program(words[0], MPI_LAUNCHERS) || is_program(words[0], REMOTE_LAUNCHERS);
}

char *find_in_path(const char *name)
{
    if (strchr(name, '/'))
        return file_allows(name, X_OK) ? text_printf("%s", name) : NULL;
    for (const char *folders = getenv("PATH"); folders && *folders;) {
        int length = (int)strcspn(folders, ":");
        char *path = text_printf("%.*s%s%s", length, folders, length ? "/" : "", name);
        if (file_allows(path, X_OK))
            return path;
        free(path);
        folders += length + (folders[length] == ':');
    }
    return NULL;
}

/* Looks only at executable regular files, since reading a pipe would take the job's input. */
static bool is_script(const char *word)
{
    char *path = find_in_path(word);
    struct stat kind;
    FILE *file = path && stat(path, &kind) == 0 && S_ISREG(kind.st_mode) ? fopen(path, "re") : NULL;
    free(path);
    if (!file)
        return false;
    char magic[4] = "";
    bool compiled = fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, "\177ELF", 4) == 0;
    fclose(file);
    return !compiled;
}

/* `list` is like "a:2,b". */
static bool names_other_host(const char *list)
{
    char self[256] = "";
    gethostname(self, sizeof self - 1);
    while (list && *list) {
        size_t length = strcspn(list, ":,");
        if (!name_equals(list, length, self) && !name_equals(list, length, "localhost") &&
            !name_equals(list, length, "127.0.0.1"))
            return true;
        list += strcspn(list, ",");
        list += *list == ',';
    }
    return false;
}

static bool launcher_has_hosts(char *const *words)
{
    for (; *words; words++) {
        const char *name = *words + strspn(*words, "-");
        const char *equals = strchr(name, '=');
        char option[32];
        snprintf(option, sizeof option, "%.*s", (int)strcspn(name, "="), name);
        bool dashed = name != *words;
        if ((dashed || strchr(option, '_')) && parse_choice(option, FILE_OPTIONS) >= 0)
            return true;
        if (dashed && parse_choice(option, HOST_OPTIONS) >= 0 &&
            names_other_host(equals ? equals + 1 : words[1]))
            return true;
        if (strcasestr(name, ":file="))
            return true;
    }
    return false;
}

enum reach command_reach(char *const *words)
{
    for (size_t i = 0; i < COUNT_OF(HOST_VARIABLES); i++)
        if (getenv(HOST_VARIABLES[i]))
            return REACH_OTHER_HOSTS;
    /* The launcher may stand behind env, timeout or the like. */
    enum reach reach = REACH_THIS_HOST;
    for (; *words; words++) {
        if (is_program(*words, REMOTE_LAUNCHERS))
            return REACH_OTHER_HOSTS;
        if (is_program(*words, MPI_LAUNCHERS))
            return launcher_has_hosts(words + 1) ? REACH_OTHER_HOSTS : reach;
        if (is_program(*words, INTERPRETERS) || is_script(*words))
            reach = REACH_UNKNOWN;
    }
    return reach;
}
