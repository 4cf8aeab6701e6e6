#include "host/cli/compare/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/cli/complain.h"

int scratch_file(void)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char *path = text_printf("%s/weir-compare-XXXXXX", folder);
    const int file = mkostemp(path, O_CLOEXEC | O_APPEND);
    if (file < 0)
        complain("cannot make a file in %s: %m; set TMPDIR to another folder", folder);
    else
        unlink(path);
    free(path);
    return file;
}

bool input_open(struct input *input)
{
    *input = (struct input){.kind = INPUT_FILE, .start = lseek(STDIN_FILENO, 0, SEEK_CUR)};
    if (input->start < 0 && errno == EBADF) {
        /* The descriptor must not go to another file. */
        input->kind = INPUT_NONE;
        return open("/dev/null", O_RDONLY) == STDIN_FILENO;
    }
    if (isatty(STDIN_FILENO))
        input->kind = INPUT_NONE;
    else if (input->start < 0)
        input->kind = INPUT_STREAM;
    return input->kind != INPUT_STREAM || (input->record = scratch_file()) >= 0;
}

static bool write_all(int file, const char *bytes, ssize_t count)
{
    for (ssize_t written; count > 0; bytes += written, count -= written)
        if ((written = write(file, bytes, (size_t)count)) < 0)
            return false;
    return true;
}

/* SIGTERM ends the feeder, but never while it holds bytes that the record lacks. */
static _Noreturn void feed(int record, int run)
{
    static char bytes[1 << 16];
    sigset_t all, waiting;
    sigfillset(&all);
    waiting = all;
    sigdelset(&waiting, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &waiting, NULL);
    for (off_t position = 0;;) {
        ssize_t count = pread(record, bytes, sizeof bytes, position);
        if (count == 0) {
            poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
            sigprocmask(SIG_SETMASK, &all, NULL);
            count = read(STDIN_FILENO, bytes, sizeof bytes);
            if (count < 0 ? errno != EAGAIN : !write_all(record, bytes, count))
                break;
            sigprocmask(SIG_SETMASK, &waiting, NULL);
            if (count < 0)
                continue;
        }
        if (count < 0)
            break;
        if (count == 0 || !write_all(run, bytes, count))
            _exit(EXIT_SUCCESS);
        position += count;
    }
    complain("cannot keep the standard input for the next run: %m; give it as a file, with <");
    _exit(EXIT_FAILURE);
}

static int start_feeder(struct input *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    input->feeder = fork();
    if (input->feeder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        feed(input->record, ends[1]);
    }
    close(ends[1]);
    if (input->feeder > 0)
        return ends[0];
    close(ends[0]);
    return -1;
}

int input_begin(struct input *input)
{
    int file = -1;
    if (input->kind == INPUT_NONE)
        file = open("/dev/null", O_RDONLY | O_CLOEXEC);
    else if (input->kind == INPUT_STREAM)
        file = start_feeder(input);
    else if (lseek(STDIN_FILENO, input->start, SEEK_SET) >= 0)
        file = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    if (file < 0)
        complain("cannot give the job its standard input: %m");
    return file;
}

bool input_end(struct input *input)
{
    int status = 0;
    if (input->feeder > 0) {
        kill(input->feeder, SIGTERM);
        waitpid(input->feeder, &status, 0);
        input->feeder = 0;
    }
    return !WIFEXITED(status) || WEXITSTATUS(status) == EXIT_SUCCESS;
}
