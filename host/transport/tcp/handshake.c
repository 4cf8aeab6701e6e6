/*
 * The secret is the listener's identity, which the dialer has from its contact. Each greeting has
 * a tag: HMAC-SHA256, under the secret, of its kind and of all that the two have said so far. Each
 * side's nonce makes the other's next tag a fresh proof. Neither identity travels in the clear.
 */
#include <errno.h>
#include <nettle/hmac.h>
#include <nettle/memops.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/tcp/parts.h"

enum { PURPOSE_SEAL = 0 }; /* the other purposes are the kinds of greeting */

static void digest(uint64_t secret, uint8_t purpose, const struct transcript *transcript,
                   void *result, size_t length)
{
    const uint64_t key = htole64(secret);
    const uint8_t label[] = {TCP_VERSION, purpose};
    struct hmac_sha256_ctx hmac;
    hmac_sha256_set_key(&hmac, sizeof key, (const uint8_t *)&key);
    hmac_sha256_update(&hmac, sizeof label, label);
    hmac_sha256_update(&hmac, sizeof *transcript, (const uint8_t *)transcript);
    hmac_sha256_digest(&hmac, length, result);
}

uint64_t tcp_handshake_seal(const struct handshake *handshake, uint64_t identity)
{
    struct transcript opening = {0};
    uint64_t pad;
    memcpy(opening.dialer_nonce, handshake->transcript.dialer_nonce, sizeof opening.dialer_nonce);
    digest(handshake->secret, PURPOSE_SEAL, &opening, &pad, sizeof pad);
    return identity ^ pad;
}

/* An empty socket takes so few bytes whole, or not at all. */
int tcp_handshake_send(struct handshake *handshake, enum greeting_kind kind)
{
    struct transcript *transcript = &handshake->transcript;
    struct greeting greeting = {.version = TCP_VERSION, .kind = kind};
    memcpy(greeting.magic, TCP_MAGIC, sizeof greeting.magic);
    if (kind == GREETING_HELLO) {
        memcpy(greeting.nonce, transcript->dialer_nonce, sizeof greeting.nonce);
        greeting.sealed_identity = transcript->sealed_identity;
    } else if (kind == GREETING_CHALLENGE) {
        for (size_t i = 0; i < COUNT_OF(greeting.nonce); i++)
            greeting.nonce[i] = transcript->listener_nonce[i] = random_word();
    }
    if (kind < GREETING_STRANGER)
        digest(handshake->secret, kind, transcript, greeting.tag, sizeof greeting.tag);
    const ssize_t sent = send(handshake->socket.fd, &greeting, sizeof greeting, MSG_NOSIGNAL);
    if (sent != sizeof greeting)
        return sent < 0 && errno != EPIPE ? errno : ECONNRESET;
    handshake->sent = kind;
    return 0;
}

/* It reads no further than the greeting, since frames may follow. */
int tcp_handshake_receive(struct handshake *handshake)
{
    struct greeting *greeting = &handshake->incoming;
    const ssize_t got = recv(handshake->socket.fd, (char *)greeting + handshake->received,
                             sizeof *greeting - handshake->received, 0);
    if (got <= 0)
        return got ? errno : ECONNRESET;
    handshake->received += (size_t)got;
    if (memcmp(greeting->magic, TCP_MAGIC, smaller(handshake->received, sizeof greeting->magic)) !=
        0)
        return EPROTO;
    if (handshake->received < sizeof *greeting)
        return EAGAIN;
    handshake->received = 0;
    return 0;
}

bool tcp_handshake_verify(struct handshake *handshake, enum greeting_kind kind)
{
    const struct greeting *greeting = &handshake->incoming;
    struct transcript *transcript = &handshake->transcript;
    uint8_t tag[sizeof greeting->tag];
    if (greeting->version != TCP_VERSION || greeting->kind != kind)
        return false;
    if (kind == GREETING_HELLO) {
        memcpy(transcript->dialer_nonce, greeting->nonce, sizeof greeting->nonce);
        transcript->sealed_identity = greeting->sealed_identity;
    } else if (kind == GREETING_CHALLENGE) {
        memcpy(transcript->listener_nonce, greeting->nonce, sizeof greeting->nonce);
    }
    digest(handshake->secret, kind, transcript, tag, sizeof tag);
    return memeql_sec(tag, greeting->tag, sizeof tag);
}

void tcp_caller_drop(struct tcp_transport *transport, struct caller *caller)
{
    struct callers *callers = caller->greeted ? &transport->greeted : &transport->unknown;
    TAILQ_REMOVE(&callers->queue, caller, link);
    callers->count--;
    tcp_events_drop(transport, &caller->handshake.socket);
    free(caller);
}

bool tcp_caller_evict(struct tcp_transport *transport)
{
    if (!transport->unknown.count)
        return false;
    tcp_caller_drop(transport, TAILQ_FIRST(&transport->unknown.queue));
    return true;
}
