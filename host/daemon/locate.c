#include "host/daemon/locate.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/base/error.h"
#include "host/daemon/place.h"
#include "host/wire/address.h"
#include "host/wire/messages.h"

static const char GREETING[] = "weir-dpu ";

/* Returns zero or an errno. A connection that is still being made reports its failure here. */
static int read_answer(int socket, uint64_t deadline, struct daemon_answer *answer)
{
    memset(answer, 0, sizeof *answer);
    for (size_t length = 0; !strstr(answer->text, "\n\n");) {
        const uint64_t now = now_ns();
        if (now >= deadline)
            return ETIMEDOUT;
        poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)((deadline - now) / MILLISECOND) + 1);
        const ssize_t count = read(socket, answer->text + length, sizeof answer->text - 1 - length);
        if (count == 0)
            return length ? EPROTO : ECONNRESET;
        if (count > 0)
            length += (size_t)count;
        else if (errno != EAGAIN && errno != EINTR)
            return errno;
    }
    for (char *outgoing = answer->text; *outgoing; outgoing++)
        if ((*outgoing < ' ' || *outgoing > '~') && *outgoing != '\n')
            *outgoing = '?';
    return strncmp(answer->text, GREETING, strlen(GREETING)) == 0 ? 0 : EPROTO;
}

int daemon_ask(const char *place, uint64_t patience, struct daemon_answer *answer, int *kept)
{
    struct place address;
    const int status = place_parse(place, &address);
    if (status)
        return status;
    const int caller = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const int error =
        caller < 0 || (connect(caller, &address.any, address.length) && errno != EINPROGRESS)
            ? errno
            : read_answer(caller, now_ns() + patience, answer);
    if (kept && !error)
        *kept = caller;
    else if (caller >= 0)
        close(caller);
    if (error == EPROTO)
        return FAIL(WEIR_EPEER, "what answers at %s is not weir-dpu; check the setting dpu", place);
    if (error == EMFILE)
        return FAIL(WEIR_ELIMIT, "cannot call weir-dpu at %s: %s; raise `ulimit -n`", place,
                    strerror(error));
    if (error)
        return FAIL(error == ENOENT || error == ECONNREFUSED ? WEIR_ENOTFOUND : WEIR_EPEER,
                    "no weir-dpu answers at %s: %s; start it, or check the setting dpu", place,
                    strerror(error));
    return WEIR_OK;
}

const char *daemon_field(const struct daemon_answer *answer, const char *name)
{
    const size_t length = strlen(name);
    for (const char *line = answer->text, *end; (end = strchr(line, '\n')); line = end + 1)
        if (strncmp(line, name, length) == 0 && line[length] == ' ')
            return line + length + 1;
    return "";
}

bool daemon_is_ready(const struct daemon_answer *answer)
{
    return strncmp(daemon_field(answer, "state"), "ready\n", strlen("ready\n")) == 0;
}

static bool read_contact(const struct daemon_answer *answer, const char *name,
                         struct transport_contact *contact)
{
    const char *digits = daemon_field(answer, name);
    contact->identity = strtoull(daemon_field(answer, "identity"), NULL, 10);
    if (strspn(digits, "0123456789abcdef") != 2 * sizeof contact->route)
        return false;
    for (size_t i = 0; i < sizeof contact->route; i++)
        contact->route[i] =
            (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return contact->identity && contact->identity <= UINT32_MAX;
}

static int ask_private(const char *host, struct daemon_answer *answer)
{
    const char *place = getenv(PRIVATE_DAEMON_VARIABLE);
    const int status =
        place && *place ? daemon_ask(place, DAEMON_PATIENCE_NS, answer, NULL) : WEIR_ENOTFOUND;
    if (status != WEIR_ENOTFOUND)
        return status;
    return FAIL(status,
                "host %s has no weir-dpu; name one with dpu in its /etc/weir.conf, or start each "
                "rank with `weir run --engine dpu --`, which gives every host its own",
                host);
}

int daemon_locate(const char *place, struct daemon_contacts *contacts)
{
    struct daemon_answer answer;
    char host[ADDRESS_HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    const int status =
        *place ? daemon_ask(place, DAEMON_PATIENCE_NS, &answer, NULL) : ask_private(host, &answer);
    if (status)
        return status;
    const long version = strtol(daemon_field(&answer, "weir-dpu"), NULL, 10);
    const char *other = daemon_field(&answer, "host");
    if (version != WIRE_VERSION)
        return FAIL(WEIR_EVERSION,
                    "host %s speaks Weir's wire version %d, and weir-dpu on host %.*s version %ld; "
                    "install one release of Weir on both",
                    host, WIRE_VERSION, (int)strcspn(other, "\n"), other, version);
    contacts->ticket = strtoull(daemon_field(&answer, "ticket"), NULL, 10);
    contacts->node = (uint32_t)strtoul(daemon_field(&answer, "node"), NULL, 10);
    contacts->has_local = read_contact(&answer, "local", &contacts->local);
    contacts->has_network = read_contact(&answer, "network", &contacts->network);
    return WEIR_OK;
}
