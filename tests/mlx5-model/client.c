#include "client.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int fail(int error)
{
    errno = error;
    return -1;
}

static int close_and_return(int card, int result)
{
    int error = errno;
    close(card);
    errno = error;
    return result;
}

ssize_t card_call(int card, const struct call *call, size_t length, struct reply *reply, int *file)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec whole = {reply, sizeof *reply};
    struct msghdr message = {.msg_iov = &whole,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    *file = -1;
    if (TEMP_FAILURE_RETRY(send(card, call, offsetof(struct call, body) + length, MSG_NOSIGNAL)) <
        0)
        return fail(EIO);
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(card, &message, MSG_CMSG_CLOEXEC));
    if (received < (ssize_t)offsetof(struct reply, body))
        return fail(EIO);
    if (message.msg_flags & MSG_CTRUNC)
        return fail(EMFILE);
    if (CMSG_FIRSTHDR(&message))
        memcpy(file, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *file);
    return reply->error ? fail(reply->error) : received - (ssize_t)offsetof(struct reply, body);
}

static int send_settings(int card)
{
    struct call call = {.kind = CALL_OPEN};
    size_t length = 0;
    for (char **variable = environ; *variable; variable++) {
        if (strncmp(*variable, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0)
            continue;
        size_t size = strlen(*variable) + 1;
        if (length + size >= sizeof call.body)
            return fail(E2BIG);
        memcpy(call.body + length, *variable, size);
        length += size;
    }
    struct reply reply;
    int none;
    return card_call(card, &call, length, &reply, &none) < 0 ? -1 : 0;
}

int card_connect(void)
{
    const char *directory = getenv(DIRECTORY_VARIABLE);
    if (!directory)
        return fail(ENOENT);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" SOCKET_NAME, directory);
    int card = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (card < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(card, (struct sockaddr *)&address, sizeof address)) ||
        send_settings(card))
        return close_and_return(card, -1);
    return card;
}

int card_attribute(const char *name)
{
    int card = card_connect();
    if (card < 0)
        return -1;
    struct call call = {.kind = CALL_ATTRIBUTE};
    struct reply reply;
    int file;
    snprintf(call.body, sizeof call.body / 2, "%s", name);
    card_call(card, &call, strlen(call.body), &reply, &file);
    return close_and_return(card, file);
}
