#include "host/cli/result_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "host/cli/complain.h"
#include "host/settings/parse.h"

#define STANDARD_PATHS "/dev/stdout|/dev/stderr"

bool result_file_is_standard(const char *path)
{
    return parse_choice(path, STANDARD_PATHS) >= 0;
}

/* Opened anew, a redirected standard stream would be truncated and have an offset of its own. */
FILE *result_file_open(const char *path)
{
    if (!result_file_is_standard(path))
        return fopen(path, "we");
    const int copy = fcntl(STDOUT_FILENO + parse_choice(path, STANDARD_PATHS), F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? NULL : fdopen(copy, "w");
}

bool result_file_close(FILE *file, const char *option, const char *path)
{
    const bool failed = ferror(file);
    if (fclose(file) == 0 && !failed)
        return true;
    complain("%s: cannot write %s: %m", option, path);
    return false;
}
