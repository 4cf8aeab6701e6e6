/* For libFuzzer: the input is a trace file, which goes through the reader, replay and reports. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/cli/size/study.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static char folder[] = "/tmp/weir-fuzz-XXXXXX";
static char path[PATH_MAX];

static void clean_up(void)
{
    unlink(path);
    rmdir(folder);
}

static void store(const uint8_t *bytes, size_t length)
{
    if (!*path) {
        if (!mkdtemp(folder))
            abort();
        snprintf(path, sizeof path, "%s/input.trace", folder);
        atexit(clean_up);
    }
    unlink(path);
    FILE *file = fopen(path, "we");
    if (!file || fwrite(bytes, 1, length, file) != length || fclose(file) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    store(bytes, length);
    struct workload *workload = recorded_open(folder);
    if (!workload)
        return 0;
    struct study study;
    study_make(&study, workload,
               &(struct question){.costs.link_ns = 2000, .model = length % MODELS});
    print_table(stdout, &study);
    print_json(stdout, &study);
    print_html(stdout, &study);
    workload_close(workload);
    return 0;
}
