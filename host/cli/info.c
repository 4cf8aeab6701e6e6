/* weir info */
#include "host/cli/info.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/base/file.h"
#include "host/cli/command.h"
#include "host/cli/library.h"
#include "host/cli/places.h"
#include "host/report/courier.h"
#include "host/selftest/selftest.h"
#include "host/transport/rdma/config.h"

enum { OPTION_SELF_TEST };

static void show_endpoint(void)
{
    struct library library;
    if (!library_load(&library)) {
        info_line("endpoint", "unavailable: %s", weir_last_error());
        return;
    }
    struct weir_options options = {.size = sizeof options, .settings = "stats="};
    weir_endpoint *endpoint = NULL;
    if (library.open(&options, &endpoint) < 0 || library.close(endpoint) < 0)
        info_line("endpoint", "unavailable: %s", library.last_error());
    else
        info_line("endpoint", "available: one was opened with the settings below");
}

static void show_provider(void)
{
    char *plugins = place_of_plugins();
    char *path = text_printf("%s/%s", plugins, PROVIDER_FILE);
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!file_allows(path, F_OK))
        info_line("libfabric provider",
                  "unavailable: there is no %s; build Weir with libfabric-dev", path);
    else if (!handle || !dlsym(handle, "fi_prov_ini"))
        info_line("libfabric provider", "unavailable: %s", dlerror());
    else
        info_line("libfabric provider", "available: %s", path);
    free(path);
    free(plugins);
}

/* It cannot be loaded outside Open MPI. */
static void show_pml(void)
{
    char *plugins = place_of_plugins();
    char *path = text_printf("%s/%s", plugins, PML_SELECTOR_FILE);
    if (file_allows(path, R_OK))
        info_line("Open MPI's PML", "available: for Open MPI %s (%s) only", OPEN_MPI_VERSION,
                  OPEN_MPI_PACKAGE);
    else
        info_line("Open MPI's PML",
                  "unavailable: there is no %s; build Weir with libopenmpi-dev 4.1 or 5.0", path);
    free(path);
    free(plugins);
}

static void show_layer(void)
{
    char *plugins = place_of_plugins();
    char *path = text_printf("%s/%s", plugins, SHIM_FILE);
    if (file_allows(path, R_OK))
        info_line("MPI layer",
                  "available: for MPICH's ABI, Open MPI 4 and 5, and the standard ABI");
    else
        info_line("MPI layer", "unavailable: there is no %s; reinstall Weir", path);
    free(path);
    free(plugins);
}

static void print_device(void *context, const char *text)
{
    (void)context;
    printf("  %s\n", text);
    fflush(stdout);
}

static char *source_of(const struct invocation *invocation, const struct setting *row)
{
    if (setting_given(&invocation->typed, row))
        return text_printf("%s", setting_option(row).text);
    if (!setting_given(&invocation->settings, row))
        return text_printf("default");
    static const char *const prefixes[] = {"", "FI_"};
    for (size_t i = 0; i < 2; i++) {
        char *name = text_printf("%s%s", prefixes[i], setting_variable(row).text);
        if (setting_from_variable(row, name))
            return name;
        free(name);
    }
    return text_printf("%s", settings_file());
}

static void show_settings(const struct invocation *invocation)
{
    for (size_t i = 0; i < settings_row_count; i++) {
        const struct setting *row = &settings_rows[i];
        struct setting_text value = setting_value(&invocation->settings, row);
        char *source = source_of(invocation, row);
        info_line(row->name, "%-10s (%s)", *value.text ? value.text : "-", source);
        free(source);
    }
}

static int self_test(const struct settings *settings)
{
    const struct rdma_config only = rdma_config_from(settings);
    struct findings findings = {.line = print_device};
    const int *counts = findings.counts;
    puts("RDMA self-test");
    if (self_test_ports(&only, &findings)) {
        complain("%s", weir_last_error());
        return EXIT_FAILURE;
    }
    info_daemon(settings, &findings);
    if (counts[VERDICT_FAILED]) {
        complain("%d of %d checks failed", counts[VERDICT_FAILED],
                 counts[VERDICT_OK] + counts[VERDICT_MISSING] + counts[VERDICT_FAILED]);
        return EXIT_FAILURE;
    }
    puts("Every path works.");
    if (counts[VERDICT_MISSING])
        puts("Weir runs without what is MISSING, at the price that its line names.");
    return EXIT_SUCCESS;
}

static int show_info(struct invocation *invocation)
{
    /* The endpoints that it opens are part of no job. */
    unsetenv(COLLECTOR_VARIABLE);
    if (invocation->values[OPTION_SELF_TEST])
        return self_test(&invocation->settings);
    printf("Weir %s\n", weir_version());
    show_endpoint();
    show_provider();
    show_pml();
    show_layer();
    puts("\nThis machine");
    info_machine();
    puts("\nRDMA");
    rdma_describe_devices(print_device, NULL);
    puts("\nTCP");
    info_tcp(&invocation->settings);
    puts("\nMPI libraries");
    info_mpi(&invocation->settings);
    puts("\nSettings");
    show_settings(invocation);
    return EXIT_SUCCESS;
}

const struct command info_command = {
    .name = "info",
    .summary = "say what this machine offers, and why anything is unavailable",
    .description = "Tries what Weir needs of this machine, and says why anything is unavailable. "
                   "Also lists the MPI libraries on the PATH, and the settings in force with "
                   "their sources.",
    .options = {[OPTION_SELF_TEST] = {"self-test", NULL,
                                      "instead, try every RDMA port, alias keys and this host's "
                                      "weir-dpu, and say what is missing"}},
    .takes_settings = true,
    .run = show_info,
};
