/*
 * collcheck SEED BATCHES: random collectives, several at a time, against plain loops. Ranks agree
 * on each call by drawing from one sequence, and choose their datatypes and starts from their own.
 * It prints how many calls moved data with no user operation, over all ranks.
 */
#include "forms.h"

#include <complex.h>
#include <stddef.h>

enum { MOST = 32, IN_BATCH = 6, GAP = -77, GAP_BYTE = 0x5a };

enum kind {
    BARRIER,
    BROADCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    KINDS
};
enum variety { EQUAL, V, W };

static unsigned common_seed;
static long served;

static int agreed_below(int bound)
{
    return (rand_r(&common_seed) >> 4) % bound;
}

static unsigned hash(unsigned a, unsigned b, unsigned c)
{
    const unsigned mixed = ((a * 2654435761u + b) * 2246822519u + c) * 3266489917u;
    return (mixed ^ mixed >> 15) >> 1;
}

/* A block of some rank's input. */
struct origin {
    int rank, block;
};

struct team {
    MPI_Comm communicator;
    int rank, ranks;
    bool has_topology;
    int sources, destinations;
    struct origin origins[MOST];
};

/* Element i of block b is first[(places[b] + i) * step]. */
struct side {
    int *memory, *wanted, slots, *first, step;
    int blocks, lengths[MOST], places[MOST];
    /* The same, for MPI. */
    void *buffer;
    int counts[MOST], byte_places[MOST];
    MPI_Aint wide_places[MOST];
    MPI_Datatype types[MOST];
};

struct call {
    const struct team *team;
    enum kind kind;
    enum variety variety;
    enum form form;
    bool in_place;
    int root, length;
    unsigned key, start;
    MPI_Request request;
    struct side in, out;
    /* Of a reduction. */
    const struct type *type;
    int operation, counts[MOST], total, offset, own;
    char *operands, *results;
};

/* Collectives that move data. */

static int length_of(const struct call *call, struct origin origin)
{
    if (call->variety == EQUAL)
        return call->length;
    /* In place, two ranks send each other the same amount. */
    const unsigned pair = call->in_place && call->kind == ALLTOALL
                              ? hash(call->key, origin.rank + origin.block, 0)
                              : hash(call->key, origin.rank, origin.block);
    return pair % 4 ? (int)(pair / 4 % (unsigned)(call->length + 1)) : 0;
}

static int value_of(const struct call *call, struct origin origin, int i)
{
    return (int)hash(call->key + call->start, origin.rank * MOST + origin.block, i);
}

static struct origin origin_of(const struct call *call, int block)
{
    switch (call->kind) {
    case BROADCAST:
        return (struct origin){call->root, 0};
    case SCATTER:
        return (struct origin){call->root, call->team->rank};
    case ALLTOALL:
        return (struct origin){block, call->team->rank};
    case NEIGHBOR_ALLGATHER:
        return (struct origin){call->team->origins[block].rank, 0};
    case NEIGHBOR_ALLTOALL:
        return call->team->origins[block];
    default:
        return (struct origin){block, 0};
    }
}

/* One int at a distance from the buffer, which may be MPI_BOTTOM. */
static MPI_Datatype element_of(struct side *side)
{
    MPI_Aint distance = below(2) ? 0 : (below(5) - 2) * (MPI_Aint)sizeof(int);
    side->buffer = (char *)side->first - distance;
    if (!below(5)) {
        side->buffer = MPI_BOTTOM;
        MPI_Get_address(side->first, &distance);
    }
    if (!distance && side->step == 1)
        return MPI_INT;
    MPI_Datatype shifted, element;
    MPI_Type_create_hindexed_block(1, 1, &distance, MPI_INT, &shifted);
    MPI_Type_create_resized(shifted, distance, side->step * (MPI_Aint)sizeof(int), &element);
    MPI_Type_free(&shifted);
    return element;
}

static void lay_out(struct side *side, enum variety variety)
{
    static const int steps[] = {1, 1, 1, 1, 2, 3, -1};
    int elements = 0;
    const int turn = variety == EQUAL ? 0 : below(MOST);
    for (int i = 0; i < side->blocks; i++) {
        const int block = (i + turn) % side->blocks;
        side->places[block] = elements += variety == EQUAL ? 0 : below(3);
        elements += side->lengths[block];
    }
    side->step = steps[below(COUNT_OF(steps))];
    side->slots = (elements + 4) * abs(side->step);
    side->memory = allocate(side->slots, sizeof(int));
    side->wanted = allocate(side->slots, sizeof(int));
    side->first = side->memory + (side->step > 0 ? 2 : side->slots - 2);

    MPI_Datatype element = element_of(side);
    for (int block = 0; block < MOST; block++) {
        side->wide_places[block] = side->byte_places[block] =
            side->places[block] * side->step * (int)sizeof(int);
        side->counts[block] = side->lengths[block];
        side->types[block] = MPI_INT;
        if (block && (variety != W || block >= side->blocks))
            continue;
        if (variety != V && side->step > 0 && !below(3)) {
            MPI_Type_contiguous(side->lengths[block], element, &side->types[block]);
            side->counts[block] = 1;
        } else if (element != MPI_INT) {
            MPI_Type_dup(element, &side->types[block]);
        }
        if (side->types[block] != MPI_INT)
            MPI_Type_commit(&side->types[block]);
    }
    if (element != MPI_INT)
        MPI_Type_free(&element);
}

/* MPI may read the array until the call is over, so the handles stay. */
static void free_types(const struct side *side)
{
    for (int block = 0; side->memory && block < MOST; block++) {
        MPI_Datatype type = side->types[block];
        if (type != MPI_INT)
            MPI_Type_free(&type);
    }
}

static void prepare_movement(struct call *call)
{
    const struct team *team = call->team;
    const int at_root = team->rank == call->root ? team->ranks : -1;
    const int blocks[][2] = {
        [BROADCAST] = {-1, 1},
        [GATHER] = {1, at_root},
        [SCATTER] = {at_root, 1},
        [ALLGATHER] = {1, team->ranks},
        [ALLTOALL] = {team->ranks, team->ranks},
        [NEIGHBOR_ALLGATHER] = {1, team->sources},
        [NEIGHBOR_ALLTOALL] = {team->destinations, team->sources},
    };
    const bool all = call->kind == ALLTOALL || call->kind == NEIGHBOR_ALLTOALL;
    call->in.blocks = blocks[call->kind][0];
    call->out.blocks = blocks[call->kind][1];
    if (call->in_place) {
        struct side *absent = call->kind == SCATTER ? &call->out : &call->in;
        absent->blocks = -1;
        absent->buffer = MPI_IN_PLACE;
    }
    /* What MPI must ignore is left without a meaning. */
    call->in.types[0] = call->out.types[0] = MPI_DATATYPE_NULL;
    call->in.counts[0] = call->out.counts[0] = below(2) * 12345;
    for (int block = 0; block < MOST; block++) {
        call->in.lengths[block] = length_of(call, (struct origin){team->rank, block});
        call->out.lengths[block] = length_of(call, origin_of(call, block));
    }
    if (call->in.blocks >= 0)
        lay_out(&call->in, all || call->kind == SCATTER ? call->variety : EQUAL);
    if (call->out.blocks >= 0)
        lay_out(&call->out, call->kind == SCATTER ? EQUAL : call->variety);
}

static void write_block(const struct call *call, const struct side *side, int *image, int block,
                        struct origin origin)
{
    int *first = image + (side->first - side->memory);
    for (int i = 0; origin.rank != MPI_PROC_NULL && i < side->lengths[block]; i++)
        first[(ptrdiff_t)(side->places[block] + i) * side->step] = value_of(call, origin, i);
}

static void fill_movement(struct call *call)
{
    const struct side *in = &call->in, *out = &call->out;
    const int me = call->team->rank;
    for (int i = 0; i < in->slots; i++)
        in->memory[i] = in->wanted[i] = GAP;
    for (int i = 0; i < out->slots; i++)
        out->memory[i] = out->wanted[i] = GAP;
    for (int block = 0; block < in->blocks; block++) {
        write_block(call, in, in->memory, block, (struct origin){me, block});
        write_block(call, in, in->wanted, block, (struct origin){me, block});
    }
    for (int block = 0; block < out->blocks; block++) {
        const struct origin origin = origin_of(call, block);
        write_block(call, out, out->wanted, block, origin);
        if (call->in_place && call->kind == ALLTOALL)
            write_block(call, out, out->memory, block, (struct origin){me, block});
        else if (in->blocks < 0 && origin.rank == me)
            write_block(call, out, out->memory, block, origin);
    }
}

static bool is_as_wanted(const struct side *side)
{
    return !side->memory || memcmp(side->memory, side->wanted, side->slots * sizeof(int)) == 0;
}

#define CALL(Name, name, ...) IN_FORM(call->form, &call->request, Name, name, __VA_ARGS__)
#define AS_EQUAL(side) call->side.buffer, call->side.counts[0], call->side.types[0]
#define AS_V(side) call->side.buffer, call->side.counts, call->side.places, call->side.types[0]
#define AS_W(side, places) call->side.buffer, call->side.counts, call->side.places, call->side.types
#define CASE(kind, variety) case (kind)*3 + (variety)

static int issue_movement(struct call *call, MPI_Comm team)
{
    switch (call->kind * 3 + call->variety) {
        /* clang-format off */
    CASE(BROADCAST, EQUAL): return CALL(Bcast, bcast, AS_EQUAL(out), call->root, team);
    CASE(GATHER, EQUAL): return CALL(Gather, gather, AS_EQUAL(in), AS_EQUAL(out), call->root, team);
    CASE(GATHER, V): return CALL(Gatherv, gatherv, AS_EQUAL(in), AS_V(out), call->root, team);
    CASE(SCATTER, EQUAL): return CALL(Scatter, scatter, AS_EQUAL(in), AS_EQUAL(out), call->root, team);
    CASE(SCATTER, V): return CALL(Scatterv, scatterv, AS_V(in), AS_EQUAL(out), call->root, team);
    CASE(ALLGATHER, EQUAL): return CALL(Allgather, allgather, AS_EQUAL(in), AS_EQUAL(out), team);
    CASE(ALLGATHER, V): return CALL(Allgatherv, allgatherv, AS_EQUAL(in), AS_V(out), team);
    CASE(ALLTOALL, EQUAL): return CALL(Alltoall, alltoall, AS_EQUAL(in), AS_EQUAL(out), team);
    CASE(ALLTOALL, V): return CALL(Alltoallv, alltoallv, AS_V(in), AS_V(out), team);
    CASE(ALLTOALL, W):
        return CALL(Alltoallw, alltoallw, AS_W(in, byte_places), AS_W(out, byte_places), team);
    CASE(NEIGHBOR_ALLGATHER, EQUAL):
        return CALL(Neighbor_allgather, neighbor_allgather, AS_EQUAL(in), AS_EQUAL(out), team);
    CASE(NEIGHBOR_ALLGATHER, V):
        return CALL(Neighbor_allgatherv, neighbor_allgatherv, AS_EQUAL(in), AS_V(out), team);
    CASE(NEIGHBOR_ALLTOALL, EQUAL):
        return CALL(Neighbor_alltoall, neighbor_alltoall, AS_EQUAL(in), AS_EQUAL(out), team);
    CASE(NEIGHBOR_ALLTOALL, V):
        return CALL(Neighbor_alltoallv, neighbor_alltoallv, AS_V(in), AS_V(out), team);
    CASE(NEIGHBOR_ALLTOALL, W):
        return CALL(Neighbor_alltoallw, neighbor_alltoallw, AS_W(in, wide_places), AS_W(out, wide_places), team);
    /* clang-format on */
    default:
        return CALL(Barrier, barrier, team);
    }
}

/* Reductions, on numbers so small that every order gives the same result. */

enum { SUM, PRODUCT, MIN, MAX, LAND, LOR, LXOR, BAND, BOR, BXOR, MINLOC, MAXLOC, USER, OPERATIONS };
enum {
    COMPLEX = 1 << SUM | 1 << PRODUCT,
    REAL = COMPLEX | 1 << MIN | 1 << MAX,
    LOGICAL = 1 << LAND | 1 << LOR | 1 << LXOR,
    BITS = 1 << BAND | 1 << BOR | 1 << BXOR,
    INTEGER = REAL | LOGICAL | BITS,
    PAIR = 1 << MINLOC | 1 << MAXLOC,
};

/* `second` is an imaginary part, or an index. */
struct number {
    long first, second;
};

struct type {
    MPI_Datatype handle;
    unsigned operations;
    bool is_unsigned;
    size_t extent;
    void (*put)(void *to, struct number number);
    bool (*holds)(const void *at, struct number number);
};

/* clang-format off */
#define SCALARS(X) \
    X(SIGNED_CHAR, signed char, INTEGER, 0) X(UNSIGNED_CHAR, unsigned char, INTEGER, 1) \
    X(SHORT, short, INTEGER, 0) X(UNSIGNED_SHORT, unsigned short, INTEGER, 1) \
    X(INT, int, INTEGER | 1 << USER, 0) X(UNSIGNED, unsigned, INTEGER, 1) \
    X(LONG, long, INTEGER, 0) X(UNSIGNED_LONG, unsigned long, INTEGER, 1) \
    X(LONG_LONG, long long, INTEGER, 0) X(UINT64_T, uint64_t, INTEGER, 1) \
    X(AINT, MPI_Aint, REAL | BITS, 0) X(OFFSET, MPI_Offset, REAL | BITS, 0) \
    X(COUNT, MPI_Count, REAL | BITS, 0) X(BYTE, unsigned char, BITS, 1) X(C_BOOL, bool, LOGICAL, 0) \
    X(FLOAT, float, REAL, 0) X(DOUBLE, double, REAL, 0) X(LONG_DOUBLE, long double, REAL, 0) \
    X(INTEGER, int, REAL | BITS, 0) X(DOUBLE_PRECISION, double, REAL, 0)
#define COMPLEXES(X) \
    X(C_FLOAT_COMPLEX, float complex, COMPLEX, 0) X(C_DOUBLE_COMPLEX, double complex, COMPLEX, 0) \
    X(C_LONG_DOUBLE_COMPLEX, long double complex, COMPLEX, 0)
#define PAIRS(X) \
    X(SHORT_INT, short, int) X(2INT, int, int) X(LONG_INT, long, int) X(FLOAT_INT, float, int) \
    X(DOUBLE_INT, double, int) X(LONG_DOUBLE_INT, long double, int) X(2REAL, float, float) \
    X(2DOUBLE_PRECISION, double, double)

#define DEFINE(name, T, value) \
    static void put_##name(void *to, struct number n) { *(T *)to = (T)(value); } \
    static bool holds_##name(const void *at, struct number n) { return *(const T *)at == (T)(value); }
#define DEFINE_SCALAR(name, T, ...) DEFINE(is_##name, T, n.first)
#define DEFINE_COMPLEX(name, T, ...) DEFINE(is_##name, T, CMPLX(n.first, n.second))
/* The padding of a pair belongs to the program. */
#define DEFINE_PAIR(name, T, Index) \
    struct pair_##name { T value; Index index; }; \
    static void put_is_##name(void *to, struct number n) \
    { \
        ((struct pair_##name *)to)->value = (T)n.first; \
        ((struct pair_##name *)to)->index = (Index)n.second; \
    } \
    static bool holds_is_##name(const void *at, struct number n) \
    { \
        const struct pair_##name *pair = at; \
        const char *last = (const char *)(pair + 1) - 1; \
        return pair->value == (T)n.first && pair->index == (Index)n.second && \
               (last < (const char *)(&pair->index + 1) || *last == GAP_BYTE); \
    }
#define ROW(name, T, operations, is_unsigned) \
    {MPI_##name, operations, is_unsigned, sizeof(T), put_is_##name, holds_is_##name},
#define PAIR_ROW(name, ...) \
    {MPI_##name, PAIR, false, sizeof(struct pair_##name), put_is_##name, holds_is_##name},

SCALARS(DEFINE_SCALAR)
COMPLEXES(DEFINE_COMPLEX)
PAIRS(DEFINE_PAIR)

static const struct type types[] = {SCALARS(ROW) COMPLEXES(ROW) PAIRS(PAIR_ROW)};

static MPI_Op operations[OPERATIONS] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_LAND, MPI_LOR, MPI_LXOR,
                                        MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
/* clang-format on */

/* It does not commute. */
static void first_nonzero(void *left, void *right, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++)
        if (((int *)left)[i])
            ((int *)right)[i] = ((int *)left)[i];
}

static struct number operand_of(const struct call *call, int member, int i)
{
    const unsigned bits = hash(call->key + call->start, member, i);
    const long second = call->type->operations == PAIR      ? (long)(bits / 5 % 50)
                        : call->type->operations == COMPLEX ? (long)(bits / 5 % 2)
                                                            : 0;
    return (struct number){(long)(bits % 5) - 2, second};
}

static struct number combine(const struct call *call, struct number a, struct number b)
{
    const long x = a.first, y = b.first;
    const bool less = call->type->is_unsigned ? (unsigned long)x < (unsigned long)y : x < y;
    if (call->operation == MINLOC || call->operation == MAXLOC)
        return (x == y ? a.second < b.second : less == (call->operation == MINLOC)) ? a : b;
    if (call->operation == PRODUCT)
        return (struct number){x * y - a.second * b.second, x * b.second + y * a.second};
    const long results[] = {
        [SUM] = x + y,  [MIN] = less ? x : y, [MAX] = less ? y : x, [LAND] = x && y,
        [LOR] = x || y, [LXOR] = !x != !y,    [BAND] = x & y,       [BOR] = x | y,
        [BXOR] = x ^ y, [USER] = x ? x : y,
    };
    return (struct number){results[call->operation], a.second + b.second};
}

static void prepare_reduction(struct call *call)
{
    const struct team *team = call->team;
    call->operation = agreed_below(OPERATIONS);
    do
        call->type = &types[agreed_below(COUNT_OF(types))];
    while (!(call->type->operations & 1 << call->operation));
    call->total = call->length;
    call->own = call->kind == ALLREDUCE || team->rank == call->root ? call->length : 0;
    if (call->kind == REDUCE_SCATTER) {
        call->total = 0;
        for (int member = 0; member < team->ranks; member++) {
            call->counts[member] = length_of(call, (struct origin){member, 0});
            call->total += call->counts[member];
            call->offset += member < team->rank ? call->counts[member] : 0;
        }
        call->own = call->counts[team->rank];
    }
    call->operands = allocate(call->total, call->type->extent);
    call->results = call->in_place ? call->operands : allocate(call->own, call->type->extent);
}

static void fill_reduction(const struct call *call)
{
    const size_t extent = call->type->extent;
    memset(call->results, GAP_BYTE, (call->own + 1) * extent);
    memset(call->operands, call->in_place ? GAP_BYTE : 0, (call->total + 1) * extent);
    for (int i = 0; i < call->total; i++)
        call->type->put(call->operands + i * extent, operand_of(call, call->team->rank, i));
}

static bool is_reduced(const struct call *call)
{
    const size_t extent = call->type->extent;
    for (int i = 0; i < call->own; i++) {
        struct number result = operand_of(call, 0, call->offset + i);
        for (int member = 1; member < call->team->ranks; member++)
            result = combine(call, result, operand_of(call, member, call->offset + i));
        if (!call->type->holds(call->results + i * extent, result))
            return false;
    }
    /* MPI promises nothing for the rest of the input, and a user's operation is the library's. */
    const bool may_spoil =
        call->in_place &&
        (call->operation == USER || (call->variety == V && call->total * extent > 4 << 20));
    for (int i = call->in_place ? call->own : 0; !may_spoil && i < call->total; i++) {
        const struct number own = operand_of(call, call->team->rank, i);
        if (call->type->operations != PAIR && !call->type->holds(call->operands + i * extent, own))
            return false;
    }
    return call->results[(call->in_place ? call->total : call->own) * extent] == GAP_BYTE;
}

static int issue_reduction(struct call *call, MPI_Comm team)
{
    const void *in = call->in_place ? MPI_IN_PLACE : call->operands;
    void *out = call->kind == REDUCE && call->team->rank != call->root ? NULL : call->results;
    MPI_Datatype type = call->type->handle;
    MPI_Op operation = operations[call->operation];
    if (call->kind == REDUCE)
        return CALL(Reduce, reduce, in, out, call->length, type, operation, call->root, team);
    if (call->kind == ALLREDUCE)
        return CALL(Allreduce, allreduce, in, out, call->length, type, operation, team);
    if (call->variety == V)
        return CALL(Reduce_scatter, reduce_scatter, in, out, call->counts, type, operation, team);
    return CALL(Reduce_scatter_block, reduce_scatter_block, in, out, call->length, type, operation,
                team);
}

/* Calls, and batches of them. */

static void fill_call(struct call *call)
{
    call->start++;
    if (call->type)
        fill_reduction(call);
    else
        fill_movement(call);
    /* A library may drop the barrier or the broadcast of one rank before Weir sees it. */
    const bool moves = call->kind == BARRIER || (call->length && call->variety == EQUAL);
    served += moves && (call->team->ranks > 1 || call->kind > BROADCAST) && call->operation != USER;
}

static void check_call(const struct call *call)
{
    if (call->type ? is_reduced(call) : is_as_wanted(&call->in) && is_as_wanted(&call->out))
        return;
    fprintf(stderr,
            "kind %d, variety %d, form %d, in place %d, length %d, root %d of %d, steps %d and %d, "
            "operation %d, type %d\n",
            call->kind, call->variety, call->form, call->in_place, call->length, call->root,
            call->team->ranks, call->in.step, call->out.step, call->operation,
            call->type ? (int)(call->type - types) : -1);
    CHECK(!"the result is right");
}

static void choose(struct call *call, const struct team *team)
{
    static const int bounds[] = {1, 3, 3, 20, 20, 300, 300, 3000, 3000, 40000};
    *call = (struct call){team, .request = MPI_REQUEST_NULL};
    do
        call->kind = agreed_below(KINDS);
    while (!team->has_topology &&
           (call->kind == NEIGHBOR_ALLGATHER || call->kind == NEIGHBOR_ALLTOALL));
    const enum kind kind = call->kind;
    const bool plain = kind <= BROADCAST || kind == REDUCE || kind == ALLREDUCE;
    /* Open MPI 4.1 takes the types of any MPI_Ialltoallw on a topology for the neighbours'. */
    const bool has_w = kind == (team->has_topology ? NEIGHBOR_ALLTOALL : ALLTOALL);
    const bool rooted = kind == GATHER || kind == SCATTER || kind == REDUCE;
    call->variety = agreed_below(plain ? 1 : has_w ? 3 : 2);
    call->form = agreed_below(FORMS);
    call->root = agreed_below(team->ranks);
    call->length = agreed_below(bounds[agreed_below(COUNT_OF(bounds))]);
    call->key = (unsigned)agreed_below(1 << 26);
    call->in_place =
        !agreed_below(3) && (rooted ? team->rank == call->root
                                    : kind == ALLGATHER || kind == ALLTOALL || kind > REDUCE);
}

static void begin(struct call *call, const struct team *team)
{
    choose(call, team);
    if (call->kind >= REDUCE)
        prepare_reduction(call);
    else if (call->kind != BARRIER)
        prepare_movement(call);
    if (call->form != FORM_PERSISTENT)
        fill_call(call);
    const int code = call->type ? issue_reduction(call, team->communicator)
                                : issue_movement(call, team->communicator);
    CHECK(code == MPI_SUCCESS);
    free_types(&call->in);
    free_types(&call->out);
    if (call->form == FORM_BLOCKING)
        check_call(call);
}

static void discard(struct call *call)
{
    if (call->form == FORM_PERSISTENT)
        MPI_Request_free(&call->request);
    free(call->in.memory);
    free(call->in.wanted);
    free(call->out.memory);
    free(call->out.wanted);
    free(call->operands);
    if (!call->in_place)
        free(call->results);
}

static void run_batch(const struct team *teams, int team_count)
{
    static struct call calls[IN_BATCH];
    const int count = 1 + agreed_below(IN_BATCH), passes = 1 + agreed_below(3);
    for (int i = 0; i < count; i++)
        begin(&calls[i], &teams[agreed_below(team_count)]);
    for (int pass = 0; pass < passes; pass++) {
        for (int i = 0, turn = below(count); i < count; i++) {
            struct call *call = &calls[(i + turn) % count];
            if (call->form == FORM_PERSISTENT) {
                fill_call(call);
                MPI_Start(&call->request);
            }
        }
        for (int i = 0, turn = below(count); i < count; i++) {
            struct call *call = &calls[(i + turn) % count];
            int done = 0;
            MPI_Test(&call->request, &done, MPI_STATUS_IGNORE);
            if (!done)
                MPI_Wait(&call->request, MPI_STATUS_IGNORE);
            if (!pass || call->form == FORM_PERSISTENT)
                check_call(call);
        }
    }
    for (int i = 0; i < count; i++)
        discard(&calls[i]);
}

static void make_grid(struct team *team)
{
    int sides[2] = {0, 0};
    const int periodic[2] = {agreed_below(2), agreed_below(2)};
    MPI_Dims_create(size, 2, sides);
    MPI_Cart_create(WORLD, 2, sides, periodic, 0, &team->communicator);
    team->sources = team->destinations = 4;
    for (int i = 0; i < 4; i++) {
        int ranks[2];
        MPI_Cart_shift(team->communicator, i / 2, 1, &ranks[0], &ranks[1]);
        team->origins[i] = (struct origin){ranks[i % 2], i ^ 1};
    }
}

/* A rank may have no edge, one to itself, or several to another. */
static void make_distributed_graph(struct team *team)
{
    int sources[MOST], destinations[MOST], weights[MOST] = {0}, leaving[MOST] = {0};
    for (int edges = agreed_below(MOST); edges > 0; edges--) {
        const int from = agreed_below(size), to = agreed_below(size);
        if (from == rank)
            destinations[team->destinations++] = to;
        if (to == rank) {
            sources[team->sources] = from;
            team->origins[team->sources++] = (struct origin){from, leaving[from]};
        }
        leaving[from]++;
    }
    MPI_Dist_graph_create_adjacent(WORLD, team->sources, sources, weights, team->destinations,
                                   destinations, weights, MPI_INFO_NULL, 0, &team->communicator);
}

/* Rank 0 is joined to each of the others. */
static void make_star(struct team *team)
{
    int ends[MOST], edges[2 * MOST] = {0};
    for (int member = 0; member < size; member++) {
        ends[member] = size - 1 + member;
        edges[member] = member + 1 < size ? member + 1 : 0;
        team->origins[member] =
            rank ? (struct origin){0, rank - 1} : (struct origin){member + 1, 0};
    }
    team->sources = team->destinations = rank ? 1 : size - 1;
    MPI_Graph_create(WORLD, size, ends, edges, 0, &team->communicator);
}

static void run_on_new_teams(int batches)
{
    struct team teams[5] = {{.communicator = WORLD}};
    MPI_Comm_split(WORLD, rank % 3 == 1, -rank, &teams[1].communicator);
    make_grid(&teams[2]);
    make_distributed_graph(&teams[3]);
    make_star(&teams[4]);
    for (int i = 0; i < COUNT_OF(teams); i++) {
        MPI_Comm_rank(teams[i].communicator, &teams[i].rank);
        MPI_Comm_size(teams[i].communicator, &teams[i].ranks);
        teams[i].has_topology = i >= 2;
    }
    while (batches-- > 0)
        run_batch(teams, COUNT_OF(teams));
    for (int i = 1; i < COUNT_OF(teams); i++)
        MPI_Comm_free(&teams[i].communicator);
}

int main(int count, char **arguments)
{
    enum { BATCHES_ON_TEAMS = 20 };
    start(MPI_THREAD_SINGLE);
    CHECK(count == 3 && size <= 9);
    common_seed = (unsigned)strtoul(arguments[1], NULL, 10) + (unsigned)size;
    seed = hash(common_seed, rank, 0);
    MPI_Op_create(first_nonzero, 0, &operations[USER]);

    /* No message of a collective may end up here. */
    int last = 0;
    MPI_Request anything;
    MPI_Irecv(&last, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &anything);
    for (long left = strtol(arguments[2], NULL, 10); left > 0; left -= BATCHES_ON_TEAMS)
        run_on_new_teams(left < BATCHES_ON_TEAMS ? (int)left : BATCHES_ON_TEAMS);
    MPI_Send(&(int){GAP}, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    MPI_Wait(&anything, MPI_STATUS_IGNORE);
    CHECK(last == GAP);

    MPI_Allreduce(MPI_IN_PLACE, &served, 1, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0)
        printf("%ld calls\n", served);
    fflush(stdout);
    MPI_Op_free(&operations[USER]);
    return finish();
}
