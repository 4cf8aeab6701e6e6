/*
 * Carries out the peer's requests, and answers them in order. An immediate is delivered in the same
 * call as its answer leaves, and just after. So a message that either side sends on learning of the
 * end cannot overtake the news at the other.
 */
#include <endian.h>
#include <stdatomic.h>

#include "host/transport/emulation/roles.h"

static void *memory_at(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_allowed(struct emulation *emulation, const struct transport_header *request)
{
    const unsigned kind = frame_kind(request);
    const uint64_t address = request->word[1], amount = frame_amount(request);
    if (is_atomic(kind) && address % sizeof(uint64_t))
        return false;
    return !amount ||
           emulation->hooks->allows(emulation, (uint32_t)request->word[2],
                                    kind == FRAME_FILL ? TRANSPORT_WRITE : kind, address, amount);
}

/* Of a write or a fill. */
static uint64_t bytes_to_come(const struct emulation_target *target)
{
    const struct transport_header *request = &target->request;
    return prefix_length(frame_kind(request)) + frame_amount(request) - target->received;
}

static struct transport_header *answer_at(struct emulation_target *target, uint32_t index)
{
    return &target->answers[(target->head + index) % EMULATION_WINDOW];
}

/* The earlier requests are still answered. The later ones are dropped unseen. */
static void refuse(struct emulation_target *target)
{
    *answer_at(target, target->count++) = (struct transport_header){{FRAME_REFUSED}};
    target->refusing = true;
}

bool target_begin(struct emulation *emulation, const struct transport_header *frame, size_t length)
{
    struct emulation_target *target = &emulation->target;
    const unsigned kind = frame_kind(frame);
    const uint64_t amount = frame_amount(frame);
    if (target->refusing)
        return true;
    if (kind == FRAME_WRITE_DATA)
        return target->open && length <= bytes_to_come(target);
    const bool fits = kind == FRAME_WRITE  ? length <= amount
                      : kind == FRAME_READ ? !length && amount
                      : kind == FRAME_FILL
                          ? length == prefix_length(kind) && emulation->hooks->filled
                          : length == 2 * sizeof *target->operands && amount == sizeof(uint64_t);
    if (!fits || target->open || target->count == EMULATION_WINDOW)
        return false;
    target->request = *frame;
    target->received = 0;
    target->open = true;
    return true;
}

void *target_place(struct emulation *emulation)
{
    struct emulation_target *target = &emulation->target;
    if (target->refusing)
        return NULL;
    const unsigned kind = frame_kind(&target->request);
    if (is_atomic(kind) || target->received < prefix_length(kind))
        return (char *)target->operands + target->received;
    if (is_allowed(emulation, &target->request))
        return memory_at(target->request.word[1] + target->received - prefix_length(kind));
    refuse(target);
    return NULL;
}

/* Returns what the word held. */
static uint64_t execute_atomic(const struct emulation_target *target)
{
    _Atomic uint64_t *word = memory_at(target->request.word[1]);
    const uint64_t operand = le64toh(target->operands[0]);
    if (frame_kind(&target->request) == FRAME_FETCH_ADD)
        return atomic_fetch_add(word, operand);
    uint64_t old = le64toh(target->operands[1]);
    atomic_compare_exchange_strong(word, &old, operand);
    return old;
}

static bool deliver_fill(struct emulation *emulation)
{
    const struct transport_header *request = &emulation->target.request;
    struct transport_header header;
    for (size_t i = 0; i < COUNT_OF(header.word); i++)
        header.word[i] = le64toh(emulation->target.operands[i]);
    return emulation->hooks->filled(emulation, (uint32_t)(request->word[2] >> 32), request->word[1],
                                    &header, frame_amount(request));
}

void target_placed(struct emulation *emulation, size_t length)
{
    struct emulation_target *target = &emulation->target;
    struct transport_header *request = &target->request;
    const unsigned kind = frame_kind(request);
    target->received += length;
    if (target->refusing || emulation->arriving_bytes ||
        ((kind == FRAME_WRITE || kind == FRAME_FILL) && bytes_to_come(target)))
        return;
    target->open = false;
    if (kind == FRAME_FILL) {
        if (!deliver_fill(emulation))
            refuse(target);
        return;
    }
    if (kind != FRAME_WRITE && !is_allowed(emulation, request)) {
        refuse(target);
        return;
    }
    if (is_atomic(kind))
        request->word[1] = execute_atomic(target);
    *answer_at(target, target->count++) = *request;
}

static void retire(struct emulation *emulation)
{
    struct emulation_target *target = &emulation->target;
    const struct transport_header *request = answer_at(target, 0);
    target->head++;
    target->count--;
    target->sent = 0;
    if (frame_has_immediate(request))
        emulation->hooks->immediate(emulation, (uint32_t)(request->word[2] >> 32));
}

void target_sent(struct emulation *emulation, size_t length)
{
    struct emulation_target *target = &emulation->target;
    if ((target->sent += length) == frame_amount(answer_at(target, 0)))
        retire(emulation);
}

static bool answer_read(struct emulation *emulation, const struct transport_header *request)
{
    const uint64_t sent = emulation->target.sent;
    const size_t length = smaller(frame_amount(request) - sent, emulation->hooks->piece);
    const int status = send_frame(emulation, TARGET, &(struct transport_header){{FRAME_READ_DATA}},
                                  memory_at(request->word[1] + sent), length);
    if (status == WEIR_OK)
        target_sent(emulation, length);
    return status >= 0;
}

bool target_step(struct emulation *emulation)
{
    struct emulation_target *target = &emulation->target;
    if (!target->count)
        return false;
    const struct transport_header *request = answer_at(target, 0);
    const unsigned kind = frame_kind(request);
    if (kind == FRAME_READ && is_allowed(emulation, request))
        return answer_read(emulation, request);

    struct transport_header frame = {{FRAME_REFUSED}};
    uint32_t answered = 0;
    if (is_atomic(kind)) {
        frame = (struct transport_header){{FRAME_RESULT, request->word[1]}};
        answered = 1;
    } else if (kind == FRAME_WRITE) {
        while (answered < target->count && frame_kind(answer_at(target, answered)) == FRAME_WRITE)
            answered++;
        frame.word[0] = frame_word(FRAME_ACK, 0, answered);
    }
    if (send_frame(emulation, TARGET, &frame, NULL, 0))
        return false;
    if (!answered)
        emulation->status = WEIR_EACCESS;
    while (answered--)
        retire(emulation);
    return true;
}
