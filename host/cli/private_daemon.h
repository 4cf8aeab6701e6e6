/* The weir-dpu that `weir run --engine dpu` starts on a host that has none configured. */
#ifndef WEIR_CLI_PRIVATE_DAEMON_H
#define WEIR_CLI_PRIVATE_DAEMON_H

#include "host/report/job.h"
#include "host/settings/settings.h"

/*
 * Starts one if the settings call for it, and names it in the environment. It stops when this
 * process ends, however that happens. With `job`, this process is a rank that is about to exec:
 * the job's ranks on this host share one daemon, which stops after the last. False after a
 * complaint.
 */
bool private_daemon_start(const struct settings *settings, const struct job *job);

#endif
