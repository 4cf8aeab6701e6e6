#include <stdio.h>

#include "host/base/error.h"
#include "host/selftest/selftest.h"

void findings_add(struct findings *findings, const char *subject, const char *check,
                  enum verdict verdict, const char *text)
{
    static const char *const words[VERDICTS] = {"ok", "skipped: ", "MISSING: ", "FAILED: "};
    char line[3 * ERROR_TEXT_SIZE];
    snprintf(line, sizeof line, "%s%s%s: %s%s", subject, *check ? ", " : "", check, words[verdict],
             verdict == VERDICT_OK ? "" : text);
    findings->line(findings->context, line);
    findings->counts[verdict]++;
}
