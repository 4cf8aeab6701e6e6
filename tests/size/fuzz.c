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

static void study_and_print(struct workload *workload, enum model model)
{
    struct study study;
    study_make(&study, workload, &(struct question){.costs.link_ns = 2000, .model = model});
    print_table(stdout, &study);
    print_json(stdout, &study);
    print_html(stdout, &study);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    store(bytes, length);
    struct workload *workload = recorded_open(folder);
    if (!workload)
        return 0;
    /* Opening has read every event. A study is a hundred times slower, so not every input gets one.
     */
    if (length % 8 < MODELS)
        study_and_print(workload, length % 8);
    workload_close(workload);
    return 0;
}
