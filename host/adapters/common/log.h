/* A plug-in's lines on stderr. An MPI library shows only an error's code, so the cause goes here.
 */
#ifndef WEIR_PLUGIN_LOG_H
#define WEIR_PLUGIN_LOG_H

#include <weir.h>

/* Sends libweir's log there too. */
void plugin_log_start(void);

/* Prints a line, unless it repeats the last one or the setting `log` leaves its level out. */
__attribute__((cold, format(printf, 2, 3))) void plugin_log(enum weir_log_level level,
                                                            const char *format, ...);

#endif
