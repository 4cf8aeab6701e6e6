/* The sections of `weir info`. */
#ifndef WEIR_CLI_INFO_H
#define WEIR_CLI_INFO_H

struct findings;
struct settings;

/* Prints one finding under the current heading. */
__attribute__((format(printf, 2, 3))) void info_line(const char *subject, const char *format, ...);

void info_daemon(const struct settings *settings, struct findings *findings);
void info_machine(void);
void info_mpi(const struct settings *settings);
void info_tcp(const struct settings *settings);

#endif
