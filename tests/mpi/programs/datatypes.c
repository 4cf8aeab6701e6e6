/* Derived datatypes, checked against MPI_Pack and MPI_Unpack. Two ranks, which draw alike. */
#include "common.h"

#include <malloc.h>

enum { ROUNDS = 150, MOST_BYTES = 3 << 20, MOST_SPAN = 16 << 20, MIB = 1 << 20 };

/* Beyond what a layout holds, so that callbacks serve the type. */
enum { TOO_DEEP = 18, TOO_MANY = 150000 };

static int size_of(MPI_Datatype type)
{
    int bytes;
    MPI_Type_size(type, &bytes);
    return bytes;
}

struct span {
    MPI_Aint low, length;
};

static struct span span_of(MPI_Datatype type, int count)
{
    MPI_Aint bound, extent;
    struct span span;
    MPI_Type_get_extent(type, &bound, &extent);
    MPI_Type_get_true_extent(type, &span.low, &span.length);
    span.low += extent < 0 ? (count - 1) * extent : 0;
    span.length += (count - 1) * labs(extent);
    return span;
}

/* Frees `old`. No constructor here lets blocks overlap, so that every type can receive. */
static MPI_Datatype resized(MPI_Datatype old, int gap, int direction)
{
    MPI_Datatype type;
    const struct span span = span_of(old, 1);
    /* Open MPI takes a stride of -1 for the extent. */
    const MPI_Aint extent = span.length + gap + (span.length + gap == 1);
    MPI_Type_create_resized(old, span.low - gap, direction * extent, &type);
    MPI_Type_free(&old);
    return type;
}

static MPI_Datatype random_element(void)
{
    const MPI_Datatype elements[] = {MPI_CHAR,   MPI_SHORT,      MPI_INT,      MPI_DOUBLE,
                                     MPI_DOUBLE, MPI_DOUBLE_INT, MPI_SHORT_INT};
    MPI_Datatype type;
    MPI_Type_contiguous(below(4) ? 1 : 1 + below(40), elements[below(COUNT_OF(elements))], &type);
    return type;
}

static MPI_Datatype scattered(MPI_Datatype old, int blocks)
{
    MPI_Datatype type;
    int *lengths = allocate(blocks, sizeof(int)), *places = allocate(blocks, sizeof(int));
    for (int i = 0, place = -below(5); i < blocks; place += lengths[i++] + 1 + below(2)) {
        lengths[i] = below(8) ? 1 + i % 3 : 0;
        places[i] = place;
    }
    MPI_Type_indexed(blocks, lengths, places, old, &type);
    MPI_Type_free(&old);
    free(lengths);
    free(places);
    return type;
}

/* The second part lies before the first in memory. */
static MPI_Datatype joined(MPI_Datatype first, int count, MPI_Datatype second)
{
    MPI_Datatype type;
    const struct span before = span_of(second, 1);
    const MPI_Aint places[] = {0,
                               span_of(first, count).low - before.low - before.length - below(9)};
    MPI_Type_create_struct(2, (int[]){count, 1}, places, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_free(&first);
    MPI_Type_free(&second);
    return type;
}

static MPI_Datatype random_type(int depth)
{
    if (!depth)
        return random_element();
    MPI_Datatype type, old = resized(random_type(depth - 1), below(2) * below(9), 1);
    const int count = 1 + below(6), length = 1 + below(3), stride = length + 1 + below(3);
    switch (below(6)) {
    case 0:
        return scattered(old, 2 + count);
    case 1:
        return joined(old, count, random_type(below(depth)));
    case 2:
        return resized(old, below(20), below(2) ? 1 : -1);
    case 3:
        MPI_Type_create_subarray(2, (int[]){count + 2, stride}, (int[]){count, length},
                                 (int[]){below(3), 1}, MPI_ORDER_C, old, &type);
        break;
    default:
        MPI_Type_vector(count, length, below(4) ? stride : -stride, old, &type);
    }
    MPI_Type_free(&old);
    return type;
}

static MPI_Datatype byte(void)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_BYTE, &type);
    return type;
}

static MPI_Datatype deep_type(void)
{
    MPI_Datatype type = scattered(byte(), 4);
    for (int level = 0; level < TOO_DEEP; level++)
        type = joined(resized(type, 1, 1), 2, byte());
    return type;
}

static MPI_Datatype draw_type(int round)
{
    for (;;) {
        MPI_Datatype type = round % 29 == 0   ? deep_type()
                            : round % 13 == 0 ? scattered(resized(random_element(), 0, 1), TOO_MANY)
                                              : random_type(below(5));
        type = resized(type, below(2) * below(9), below(6) ? 1 : -1);
        if (size_of(type) > 0 && size_of(type) <= MOST_BYTES &&
            span_of(type, 1).length <= MOST_SPAN)
            return type;
        MPI_Type_free(&type);
    }
}

struct side {
    MPI_Datatype type;
    int count;
    struct span span;
    char *memory;
    void *buffer;
};

/* Holds at least `bytes`, if that fits in MOST_SPAN. */
static struct side draw_side(int round, int bytes)
{
    struct side side = {.type = draw_type(round)};
    side.count = bytes / size_of(side.type) + 1;
    while ((side.span = span_of(side.type, side.count)).length > MOST_SPAN)
        side.count /= 2;
    return side;
}

static void place_side(struct side *side, bool from_bottom, int key)
{
    side->memory = fill(allocate(side->span.length, 1), side->span.length, key);
    side->buffer = (void *)((uintptr_t)side->memory - (uintptr_t)side->span.low);
    if (from_bottom) {
        MPI_Datatype absolute;
        MPI_Type_create_hindexed(1, &side->count, &(MPI_Aint){(MPI_Aint)side->buffer}, side->type,
                                 &absolute);
        MPI_Type_free(&side->type);
        *side = (struct side){absolute, 1, side->span, side->memory, MPI_BOTTOM};
    }
    MPI_Type_commit(&side->type);
}

/* The same memory, as one element at `memory`. MPICH 4.0 refuses to pack from MPI_BOTTOM. */
static MPI_Datatype from_memory(const struct side *side)
{
    MPI_Datatype type;
    const MPI_Aint place = (MPI_Aint)side->buffer - (MPI_Aint)side->memory;
    MPI_Type_create_hindexed(1, &side->count, &place, side->type, &type);
    MPI_Type_commit(&type);
    return type;
}

static char *packed_copy(const struct side *side)
{
    const int bytes = side->count * size_of(side->type);
    char *packed = allocate(bytes, 1);
    MPI_Datatype type = from_memory(side);
    CHECK(MPI_Pack(side->memory, 1, type, packed, bytes, &(int){0}, WORLD) == MPI_SUCCESS);
    MPI_Type_free(&type);
    return packed;
}

/* The type is a copy that is freed at once, so the operation must keep what it needs. */
static void send_side(const struct side *side, int way)
{
    MPI_Datatype type;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Type_dup(side->type, &type);
    if (way == 0)
        MPI_Send(side->buffer, side->count, type, 1, 0, WORLD);
    else if (way == 1)
        MPI_Issend(side->buffer, side->count, type, 1, 0, WORLD, &request);
    else if (way == 2)
        MPI_Isend(side->buffer, side->count, type, 1, 0, WORLD, &request);
    else
        MPI_Send_init(side->buffer, side->count, type, 1, 0, WORLD, &request);
    MPI_Type_free(&type);
    if (way == 3)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (way == 3)
        MPI_Request_free(&request);
}

static void cancel_side(const struct side *side)
{
    MPI_Request request;
    MPI_Status status;
    int cancelled;
    MPI_Irecv(side->buffer, side->count, side->type, 0, 1, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

static int receive_side(const struct side *side, int way, MPI_Status *status)
{
    MPI_Datatype type;
    MPI_Message message;
    MPI_Request request;
    if (way < 2)
        MPI_Mprobe(0, 0, WORLD, &message, MPI_STATUS_IGNORE);
    if (way == 0)
        return MPI_Mrecv(side->buffer, side->count, side->type, &message, status);
    if (way == 2)
        return MPI_Recv(side->buffer, side->count, side->type, 0, 0, WORLD, status);
    MPI_Type_dup(side->type, &type);
    if (way == 1)
        MPI_Imrecv(side->buffer, side->count, type, &message, &request);
    else if (way == 3)
        MPI_Irecv(side->buffer, side->count, type, MPI_ANY_SOURCE, 0, WORLD, &request);
    else
        MPI_Recv_init(side->buffer, side->count, type, 0, 0, WORLD, &request);
    MPI_Type_free(&type);
    if (way == 4)
        MPI_Start(&request);
    const int code = MPI_Wait(&request, status);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    return code;
}

/* The blocks hold the message and then what they held before, and the gaps are untouched. */
static void check_receive(const struct side *from, const struct side *to, int way, int key)
{
    const int sent = from->count * size_of(from->type), room = to->count * size_of(to->type);
    char *message = packed_copy(from), *before = packed_copy(to);
    MPI_Status status;
    int class;
    cancel_side(to);
    MPI_Error_class(receive_side(to, way, &status), &class);
#if !defined(OPEN_MPI)
    /* The two types are unrelated, and MPICH may refuse a message that ends within an element. */
    if (class == MPI_ERR_TYPE && sent < room && sent % sizeof(double))
        class = MPI_SUCCESS;
#endif
    CHECK(class == (sent > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    const int moved = sent < room ? sent : room;
    char *after = packed_copy(to);
    CHECK(bytes_in(&status) == moved && memcmp(after, message, moved) == 0);
    CHECK(memcmp(after + moved, before + moved, room - moved) == 0);
    MPI_Datatype type = from_memory(to);
    MPI_Unpack(before, room, &(int){0}, to->memory, 1, type, WORLD);
    MPI_Type_free(&type);
    CHECK(filled(to->memory, to->span.length, key));
    free(message);
    free(before);
    free(after);
}

static void drop_side(struct side *side)
{
    MPI_Type_free(&side->type);
    free(side->memory);
}

static void random_types(void)
{
    const int lengths[] = {TINY, 200, INJECTED, EAGER, 100000};
    MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < ROUNDS; round++) {
        const int wanted = below(30) ? below(lengths[below(COUNT_OF(lengths))]) : 2 * LARGE;
        struct side from = draw_side(round, wanted);
        const int sent = from.count * size_of(from.type);
        struct side to = draw_side(round + round / 2, below(5) ? sent : sent / 2);
        const int send_way = below(4), receive_way = below(5);
        place_side(&from, !below(5), round);
        place_side(&to, !below(5), ~round);
        if (rank == 0)
            send_side(&from, send_way);
        else
            check_receive(&from, &to, receive_way, ~round);
        drop_side(&from);
        drop_side(&to);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void replace(void)
{
    MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, WORLD);
    for (int round = 0; round < 27; round++) {
        struct side side = draw_side(round, round % 2 ? 500 : 200000);
        place_side(&side, false, 1 - rank);
        char *theirs = packed_copy(&side);
        fill(side.memory, side.span.length, rank);
        MPI_Sendrecv_replace(side.buffer, side.count, side.type, 1 - rank, 0, 1 - rank, 0, WORLD,
                             MPI_STATUS_IGNORE);
        char *got = packed_copy(&side);
        CHECK(memcmp(got, theirs, (size_t)side.count * size_of(side.type)) == 0);
        free(got);
        free(theirs);
        drop_side(&side);
    }
}

/* Each type is likely to get the address of the last, which had another stride. */
static void short_lived(void)
{
    size_t early = 0;
    int out[64];
    for (int i = 0; i < COUNT_OF(out); i++)
        out[i] = i;
    for (int round = 0; round < 20000; round++) {
        const int stride = 2 + round % 7;
        int in[8];
        MPI_Datatype type;
        MPI_Type_vector(COUNT_OF(in), 1, stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv(out, 1, type, 0, 0, in, COUNT_OF(in), MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
        for (int i = 0; i < COUNT_OF(in); i++)
            CHECK(in[i] == i * stride);
        if (round == 1000)
            early = mallinfo2().uordblks;
    }
    CHECK(mallinfo2().uordblks < early + MIB / 4);
}

/* The message is unexpected at first, and the peak of resident memory is taken on both sides. */
static void move_within_bound(MPI_Datatype type, int count)
{
    const struct span span = span_of(type, count);
    char *memory = memset(allocate(span.length, 1), 1 + rank, span.length);
    MPI_Type_commit(&type);
    malloc_trim(0);
    const int peak = open("/proc/self/clear_refs", O_WRONLY);
    CHECK(peak >= 0 && write(peak, "5", 1) == 1 && close(peak) == 0);
    const long before = status_kib("VmRSS:");
    if (rank == 0) {
        MPI_Send(memory - span.low, count, type, 1, 0, WORLD);
    } else {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(memory - span.low, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    CHECK(status_kib("VmHWM:") - before <= 16 * 1024);
    long arrived = 0;
    for (MPI_Aint i = 0; rank == 1 && i < span.length; i++)
        arrived += memory[i] == 1;
    CHECK(rank == 0 || arrived == (long)count * size_of(type));
    MPI_Type_free(&type);
    free(memory);
}

static void memory_bound(void)
{
    MPI_Datatype type;
    MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, WORLD);
    MPI_Type_vector(MIB, 1024, 1032, MPI_BYTE, &type);
    move_within_bound(type, 1);
    MPI_Type_vector(8 * MIB, 1, 2, MPI_DOUBLE, &type);
    move_within_bound(type, 1);
    MPI_Type_contiguous(2, MPI_DOUBLE, &type);
    move_within_bound(scattered(type, 60000), 40);
}

/* Only an adapter that reads the library's own description can: a copy of it is past the bound. */
static void huge_description(void)
{
    MPI_Datatype type;
    MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, WORLD);
    MPI_Type_contiguous(2, MPI_DOUBLE, &type);
    move_within_bound(scattered(type, 2400000), 1);
}

int main(int count, char **arguments)
{
    static const struct test tests[] = {
        {"random", random_types},
        {"replace", replace},
        {"short-lived", short_lived},
        {"memory-bound", memory_bound},
        {"huge-description", huge_description},
    };
    (void)count;
    return run_named(tests, COUNT_OF(tests), arguments);
}
