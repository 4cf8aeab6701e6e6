/*
 * wincheck SEED ROUNDS: random accesses to windows of every flavour, in every kind of epoch.
 *
 * Each target has a few slots for each origin, and a slot's access follows from the seed. So the
 * origin can check what it fetched, and the target all that it holds, gaps included. Beside the
 * slots lie counters that all origins contend for. It prints how many accesses the ranks made.
 */
#include <complex.h>

#include "common.h"

enum { SLOTS = 3, EPOCHS = 3, SPREAD = 3, VALUES = 5, ADDITIONS = 3, SUMS = 9, MOST_RANKS = 16 };
enum flavour { CREATED, ALLOCATED, SHARED, DYNAMIC, FLAVOURS };
enum mode { FENCE, POST_START, EXCLUSIVE, SHARED_LOCKS, LOCK_ALL, MODES };
enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP, CALLS };
enum shape { PLAIN, SHIFTED, STRIDED, SHUFFLED, NESTED, SHAPES };
enum operation { REPLACE, NO_OP, SUM, PRODUCT, MAX, MIN, BAND, BOR, BXOR, LAND, LOR, LXOR };
enum { MAXLOC = LXOR + 1, MINLOC, OPERATIONS };

/* The model's values are small integers. A pair's is its value times VALUES, plus its index. */
#define NUMBER(name, type)                                                                         \
    static void set_##name(void *place, int value)                                                 \
    {                                                                                              \
        *(type *)place = (type)value;                                                              \
    }                                                                                              \
    static bool is_##name(const void *place, int value)                                            \
    {                                                                                              \
        return *(const type *)place == (type)value;                                                \
    }
#define PAIR(name, type)                                                                           \
    struct name {                                                                                  \
        type value;                                                                                \
        int index;                                                                                 \
    };                                                                                             \
    static void set_##name(void *place, int value)                                                 \
    {                                                                                              \
        const int whole = value / VALUES;                                                          \
        *(struct name *)place = (struct name){(type)whole, value % VALUES};                        \
    }                                                                                              \
    static bool is_##name(const void *place, int value)                                            \
    {                                                                                              \
        const struct name *pair = place;                                                           \
        return (int)pair->value * VALUES + pair->index == value;                                   \
    }
NUMBER(byte, unsigned char)
NUMBER(short, short)
NUMBER(int, int)
NUMBER(long, unsigned long)
NUMBER(float, float)
NUMBER(double, double)
NUMBER(wide, long double)
NUMBER(two, double complex)
PAIR(short_int, short)
PAIR(double_int, double)

static struct element {
    MPI_Datatype type;
    size_t extent;
    int first, last; /* its operations, beside REPLACE and NO_OP */
    void (*set)(void *place, int value);
    bool (*is)(const void *place, int value);
} element;

struct counters {
    long tickets, guarded, sums[SUMS], padding;
};

struct side {
    enum shape shape;
    int count;
    unsigned key;
};

/* One slot's access. An accumulate comes twice, and the second must see the first. */
struct access {
    enum call call;
    int operation, count, repeats;
    bool requested;
    unsigned key;
    struct side target, origin, result;
};

struct buffers {
    char *origin, *compare, *results[2];
};

static MPI_Win win;
static char *memory;
static MPI_Aint starts[MOST_RANKS];
static int units[MOST_RANKS], longest;
static unsigned epoch_key;
static long accesses;

static unsigned mix(unsigned key, unsigned more)
{
    key = (key ^ more * 0x85ebca6bu) * 0x9e3779b1u;
    return (key ^ key >> 15) * 0xc2b2ae35u >> 1;
}

static int draw(unsigned *key, int bound)
{
    *key = mix(*key, 0x1234567);
    return (int)(*key >> 8) % bound;
}

static int value_at(unsigned key, int index)
{
    return (int)(mix(key, (unsigned)index) >> 8) %
           (element.first == MAXLOC ? VALUES * VALUES : VALUES);
}

static struct element choose_element(unsigned *key)
{
    const struct element all[] = {
        {MPI_UNSIGNED_CHAR, 1, SUM, LXOR, set_byte, is_byte},
        {MPI_SHORT, sizeof(short), SUM, LXOR, set_short, is_short},
        {MPI_INT, sizeof(int), SUM, LXOR, set_int, is_int},
        {MPI_UNSIGNED_LONG, sizeof(long), SUM, LXOR, set_long, is_long},
        {MPI_FLOAT, sizeof(float), SUM, MIN, set_float, is_float},
        {MPI_DOUBLE, sizeof(double), SUM, MIN, set_double, is_double},
        {MPI_LONG_DOUBLE, sizeof(long double), SUM, MIN, set_wide, is_wide},
        {MPI_C_DOUBLE_COMPLEX, sizeof(double complex), SUM, PRODUCT, set_two, is_two},
        {MPI_SHORT_INT, sizeof(struct short_int), MAXLOC, MINLOC, set_short_int, is_short_int},
        {MPI_DOUBLE_INT, sizeof(struct double_int), MAXLOC, MINLOC, set_double_int, is_double_int},
    };
    return all[draw(key, COUNT_OF(all))];
}

static MPI_Op op_of(int operation)
{
    const MPI_Op all[OPERATIONS] = {MPI_REPLACE, MPI_NO_OP, MPI_SUM,    MPI_PROD,  MPI_MAX,
                                    MPI_MIN,     MPI_BAND,  MPI_BOR,    MPI_BXOR,  MPI_LAND,
                                    MPI_LOR,     MPI_LXOR,  MPI_MAXLOC, MPI_MINLOC};
    return all[operation];
}

static int apply(int operation, int old, int operand)
{
    const int high = old > operand ? old : operand, low = old + operand - high;
    const int results[OPERATIONS] = {
        [REPLACE] = operand,    [NO_OP] = old,
        [SUM] = old + operand,  [PRODUCT] = old * operand,
        [MAX] = high,           [MIN] = low,
        [BAND] = old & operand, [BOR] = old | operand,
        [BXOR] = old ^ operand, [LAND] = old && operand,
        [LOR] = old || operand, [LXOR] = !old != !operand,
        [MINLOC] = low,         [MAXLOC] = high / VALUES == low / VALUES ? low : high};
    return results[operation];
}

/* Where the side's i-th element lies, in elements. It is below SPREAD times the count. */
static int place_of(const struct side *side, int i)
{
    switch (side->shape) {
    case SHIFTED:
        return i + 1;
    case STRIDED:
        return SPREAD * i;
    case SHUFFLED:
        return SPREAD * (side->count - 1 - i) + (int)(mix(side->key, (unsigned)i) % SPREAD);
    case NESTED:
        return i / 2 * 5 + i % 2 * 2;
    default:
        return i;
    }
}

static MPI_Datatype make_type(const struct side *side, int *count)
{
    MPI_Datatype type, inner;
    *count = 1;
    if (side->shape == PLAIN) {
        *count = side->count;
        return element.type;
    }
    if (side->shape == STRIDED) {
        MPI_Type_vector(side->count, 1, SPREAD, element.type, &type);
    } else if (side->shape == NESTED && side->count % 2 == 0) {
        MPI_Type_vector(2, 1, 2, element.type, &inner);
        MPI_Type_create_resized(inner, 0, 5 * (MPI_Aint)element.extent, &type);
        MPI_Type_free(&inner);
        *count = side->count / 2;
    } else {
        int *places = allocate(side->count, sizeof *places);
        for (int i = 0; i < side->count; i++)
            places[i] = place_of(side, i);
        MPI_Type_create_indexed_block(side->count, 1, places, element.type, &type);
        free(places);
    }
    MPI_Type_commit(&type);
    return type;
}

static struct access plan(int origin, int target, int slot)
{
    unsigned key = mix(epoch_key, (unsigned)((origin * size + target) * SLOTS + slot));
    struct access access = {.call = draw(&key, CALLS)};
    if (access.call == COMPARE_AND_SWAP && element.last != LXOR)
        access.call = FETCH_AND_OP;
    const bool single = access.call >= FETCH_AND_OP;
    const int choice = draw(&key, 3 + element.last - element.first);
    access.operation = choice < SUM ? choice : element.first + choice - SUM;
    if (access.call == GET)
        access.operation = NO_OP;
    else if (access.call == PUT || (access.call == ACCUMULATE && access.operation == NO_OP))
        access.operation = REPLACE;
    access.count = single ? 1 : draw(&key, 12) ? 1 + draw(&key, longest) : 0;
    access.repeats = access.call >= ACCUMULATE ? 2 : 1;
    access.requested = draw(&key, 2);
    struct side *sides[] = {&access.target, &access.origin, &access.result};
    for (int i = 0; i < COUNT_OF(sides); i++) {
        const bool plain = single || !access.count || draw(&key, 3) == 0;
        const enum shape shape = plain ? PLAIN : draw(&key, SHAPES);
        *sides[i] = (struct side){shape, access.count, mix(key, (unsigned)i)};
    }
    access.key = key;
    return access;
}

static bool fetches(const struct access *access)
{
    return access->call != PUT && access->call != ACCUMULATE;
}

enum use { IN_WINDOW, IN_ORIGIN, IN_COMPARE, IN_RESULT };

static int first_value(const struct access *access, enum use use, int place)
{
    return value_at(mix(access->key, use), place);
}

/* The target's i-th element after so many of the access's repeats. */
static int value_after(const struct access *access, int i, int repeats)
{
    int value = first_value(access, IN_WINDOW, place_of(&access->target, i));
    const int operand = first_value(access, IN_ORIGIN, place_of(&access->origin, i));
    while (repeats--) {
        if (access->call != COMPARE_AND_SWAP)
            value = apply(access->operation, value, operand);
        else if (value == first_value(access, IN_COMPARE, 0))
            value = operand;
    }
    return value;
}

static int room_of(const struct access *access)
{
    return SPREAD * access->count + 1;
}

static char *prepare(char *buffer, const struct access *access, enum use use)
{
    buffer = buffer ? buffer : allocate(room_of(access), element.extent);
    for (int place = 0; place < room_of(access); place++)
        element.set(buffer + place * element.extent, first_value(access, use, place));
    return buffer;
}

/* The side's elements hold the target's after `repeats`, and its gaps what they did. */
static void verify(const char *buffer, const struct access *access, enum use use, int repeats)
{
    const struct side *side = use == IN_WINDOW ? &access->target : &access->result;
    int *expected = allocate(room_of(access), sizeof *expected);
    for (int place = 0; place < room_of(access); place++)
        expected[place] = first_value(access, use, place);
    for (int i = 0; i < access->count; i++)
        expected[place_of(side, i)] = value_after(access, i, repeats);
    for (int place = 0; place < room_of(access); place++) {
        const bool right = element.is(buffer + place * element.extent, expected[place]);
        if (!right)
            fprintf(stderr, "epoch %u: call %d, operation %d, %d of %zu bytes, use %d, place %d\n",
                    epoch_key, access->call, access->operation, access->count, element.extent, use,
                    place);
        CHECK(right);
    }
    free(expected);
}

/* In bytes. It is a multiple of every unit. */
static size_t slot_offset(int origin, int slot)
{
    const size_t each = ((SPREAD * (size_t)longest + 1) * element.extent + 15) / 16 * 16;
    return sizeof(struct counters) + (size_t)(origin * SLOTS + slot) * each;
}

static MPI_Aint displacement(int target, size_t offset)
{
    return starts[target] + (MPI_Aint)offset / units[target];
}

static void issue(const struct access *access, const struct buffers *buffers, int repeat,
                  int target, MPI_Aint at, MPI_Request *request)
{
    int counts[3];
    MPI_Datatype types[] = {make_type(&access->origin, &counts[0]),
                            make_type(&access->result, &counts[1]),
                            make_type(&access->target, &counts[2])};
    MPI_Op op = op_of(access->operation);
#define ORIGIN buffers->origin, counts[0], types[0]
#define RESULT buffers->results[repeat], counts[1], types[1]
#define TARGET target, at, counts[2], types[2]
    switch (access->call) {
    case PUT:
        request ? MPI_Rput(ORIGIN, TARGET, win, request) : MPI_Put(ORIGIN, TARGET, win);
        break;
    case GET:
        request ? MPI_Rget(RESULT, TARGET, win, request) : MPI_Get(RESULT, TARGET, win);
        break;
    case ACCUMULATE:
        request ? MPI_Raccumulate(ORIGIN, TARGET, op, win, request)
                : MPI_Accumulate(ORIGIN, TARGET, op, win);
        break;
    case GET_ACCUMULATE:
        request ? MPI_Rget_accumulate(ORIGIN, RESULT, TARGET, op, win, request)
                : MPI_Get_accumulate(ORIGIN, RESULT, TARGET, op, win);
        break;
    case FETCH_AND_OP:
        MPI_Fetch_and_op(buffers->origin, buffers->results[repeat], element.type, target, at, op,
                         win);
        break;
    default:
        MPI_Compare_and_swap(buffers->origin, buffers->compare, buffers->results[repeat],
                             element.type, target, at, win);
    }
    accesses += target != MPI_PROC_NULL;
    for (int i = 0; i < COUNT_OF(types); i++)
        if (types[i] != element.type)
            MPI_Type_free(&types[i]);
}

static struct buffers held[MOST_RANKS][SLOTS];
static long tickets[MOST_RANKS][ADDITIONS];

/* The access has completed here. Its buffers are spoilt, in case it has not. */
static void conclude(int target, int slot)
{
    const struct access access = plan(rank, target, slot);
    struct buffers *buffers = &held[target][slot];
    if (!buffers->origin)
        return;
    for (int repeat = 0; repeat < access.repeats; repeat++) {
        if (fetches(&access))
            verify(buffers->results[repeat], &access, IN_RESULT, repeat);
        free(buffers->results[repeat]);
    }
    free(memset(buffers->origin, -1, room_of(&access) * element.extent));
    free(buffers->compare);
    buffers->origin = NULL;
}

static void complete_somehow(int target)
{
    const int how = below(4);
    if (how < 2)
        how ? MPI_Win_flush(target, win) : MPI_Win_flush_local(target, win);
    else
        how > 2 ? MPI_Win_flush_all(win) : MPI_Win_flush_local_all(win);
}

static void access_slot(int target, int slot, bool passive)
{
    const struct access access = plan(rank, target, slot);
    struct buffers *buffers = &held[target][slot];
    MPI_Request requests[2];
    const bool requested = passive && access.requested && access.call < FETCH_AND_OP;
    buffers->origin = prepare(NULL, &access, IN_ORIGIN);
    buffers->compare = prepare(NULL, &access, IN_COMPARE);
    for (int repeat = 0; repeat < access.repeats; repeat++) {
        buffers->results[repeat] = prepare(NULL, &access, IN_RESULT);
        issue(&access, buffers, repeat, target, displacement(target, slot_offset(rank, slot)),
              requested ? &requests[repeat] : NULL);
    }
    if (!below(8))
        issue(&access, buffers, 0, MPI_PROC_NULL, 0, NULL);
    if (requested)
        for (int repeat = access.repeats; repeat-- > 0;)
            MPI_Wait(&requests[repeat], MPI_STATUS_IGNORE);
    else if (passive && below(2))
        complete_somehow(target);
    else
        return;
    conclude(target, slot);
}

static void access_target(int target, enum mode mode)
{
    static const long ones[SUMS] = {1, 1, 1, 1, 1, 1, 1, 1, 1};
    for (int slot = 0; slot < SLOTS; slot++)
        access_slot(target, slot, mode >= EXCLUSIVE);
    for (int i = 0; i < ADDITIONS; i++, accesses += 2) {
        MPI_Fetch_and_op(ones, &tickets[target][i], MPI_LONG, target, displacement(target, 0),
                         MPI_SUM, win);
        MPI_Accumulate(ones, SUMS, MPI_LONG, target, displacement(target, 2 * sizeof(long)), SUMS,
                       MPI_LONG, MPI_SUM, win);
    }
    if (mode != EXCLUSIVE)
        return;
    static long guarded;
    MPI_Get(&guarded, 1, MPI_LONG, target, displacement(target, sizeof(long)), 1, MPI_LONG, win);
    MPI_Win_flush(target, win);
    guarded++;
    MPI_Put(&guarded, 1, MPI_LONG, target, displacement(target, sizeof(long)), 1, MPI_LONG, win);
    accesses += 2;
}

static bool meets(int origin, int target)
{
    return mix(epoch_key, (unsigned)(0x10000 + origin * size + target)) / 16 % 4;
}

static MPI_Group group_of(bool origins)
{
    int ranks[MOST_RANKS], count = 0;
    MPI_Group all, some;
    for (int other = size; other-- > 0;)
        if (origins ? meets(other, rank) : meets(rank, other))
            ranks[count++] = other;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, count, ranks, &some);
    MPI_Group_free(&all);
    return some;
}

/* The window's own loads and stores lie between `enters` and its opposite. */
static void own_access(enum mode mode, bool enters)
{
    if (mode >= EXCLUSIVE)
        enters ? MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win) : MPI_Win_unlock(rank, win);
}

static void open_epoch(enum mode mode, bool asserts)
{
    if (mode == FENCE) {
        MPI_Win_fence(asserts ? MPI_MODE_NOPRECEDE : 0, win);
    } else if (mode == POST_START) {
        MPI_Group groups[] = {group_of(true), group_of(false)};
        MPI_Win_post(groups[0], asserts ? MPI_MODE_NOCHECK : 0, win);
        if (asserts)
            MPI_Barrier(WORLD);
        MPI_Win_start(groups[1], asserts ? MPI_MODE_NOCHECK : 0, win);
        for (int i = 0; i < 2; i++)
            if (groups[i] != MPI_GROUP_EMPTY)
                MPI_Group_free(&groups[i]);
    } else {
        MPI_Barrier(WORLD);
        if (mode == LOCK_ALL)
            MPI_Win_lock_all(asserts ? MPI_MODE_NOCHECK : 0, win);
    }
}

static void close_epoch(enum mode mode)
{
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (mode == POST_START) {
        MPI_Win_complete(win);
        int ended = below(2) && MPI_Win_wait(win) == MPI_SUCCESS;
        while (!ended)
            MPI_Win_test(win, &ended);
    } else if (mode == LOCK_ALL) {
        MPI_Win_sync(win);
        MPI_Win_unlock_all(win);
    }
    for (int target = 0; mode == SHARED_LOCKS && target < size; target++)
        if (meets(rank, target))
            MPI_Win_unlock(target, win);
    for (int i = 0; i < size * SLOTS; i++)
        conclude(i / SLOTS, i % SLOTS);
    if (mode >= EXCLUSIVE)
        MPI_Barrier(WORLD);
}

static void verify_part(enum mode mode)
{
    const struct counters *counters = (const void *)memory;
    long origins = 0, drawn[MOST_RANKS] = {0};
    own_access(mode, true);
    for (int origin = 0; origin < size; origin++) {
        origins += meets(origin, rank);
        for (int slot = 0; slot < SLOTS; slot++) {
            const struct access access = plan(origin, rank, slot);
            verify(memory + slot_offset(origin, slot), &access, IN_WINDOW,
                   meets(origin, rank) ? access.repeats : 0);
        }
    }
    CHECK(counters->tickets == origins * ADDITIONS);
    CHECK(counters->guarded == (mode == EXCLUSIVE ? origins : 0));
    for (int i = 0; i < SUMS; i++)
        CHECK(counters->sums[i] == origins * ADDITIONS);
    own_access(mode, false);
    for (int i = 0; i < size * ADDITIONS; i++)
        if (meets(rank, i / ADDITIONS))
            drawn[i / ADDITIONS] |= 1L << tickets[i / ADDITIONS][i % ADDITIONS];
    MPI_Allreduce(MPI_IN_PLACE, drawn, size, MPI_LONG, MPI_BOR, WORLD);
    CHECK(drawn[rank] == (1L << origins * ADDITIONS) - 1);
}

static void run_epoch(enum mode mode, bool asserts)
{
    own_access(mode, true);
    memset(memory, 0, sizeof(struct counters));
    for (int i = 0; i < size * SLOTS; i++) {
        const struct access access = plan(i / SLOTS, rank, i % SLOTS);
        prepare(memory + slot_offset(i / SLOTS, i % SLOTS), &access, IN_WINDOW);
    }
    own_access(mode, false);
    open_epoch(mode, asserts);
    for (int turn = 0, first = below(size); turn < size; turn++) {
        const int target = (first + turn) % size;
        if (!meets(rank, target))
            continue;
        if (mode == EXCLUSIVE || mode == SHARED_LOCKS)
            MPI_Win_lock(mode == EXCLUSIVE ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target,
                         mode != EXCLUSIVE && asserts ? MPI_MODE_NOCHECK : 0, win);
        access_target(target, mode);
        if (mode == EXCLUSIVE)
            MPI_Win_unlock(target, win);
    }
    close_epoch(mode);
    verify_part(mode);
}

static void open_window(enum flavour flavour, unsigned *key)
{
    const MPI_Aint bytes = (MPI_Aint)slot_offset(size, 0);
    MPI_Aint start = 0;
    for (int other = 0; other < size; other++)
        units[other] = flavour == DYNAMIC ? 1 : 1 << draw(key, 4);
    if (flavour == CREATED || flavour == DYNAMIC)
        memory = allocate(bytes, 1);
    if (flavour == CREATED) {
        MPI_Win_create(memory, bytes, units[rank], MPI_INFO_NULL, WORLD, &win);
    } else if (flavour == ALLOCATED) {
        MPI_Win_allocate(bytes, units[rank], MPI_INFO_NULL, WORLD, &memory, &win);
    } else if (flavour == SHARED) {
        MPI_Win_allocate_shared(bytes, units[rank], MPI_INFO_NULL, WORLD, &memory, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, memory, bytes);
        MPI_Get_address(memory, &start);
    }
    /* By messages, so that the match engine works beside the windows. */
    for (int step = 0; step < size; step++) {
        const int from = (rank + size - step) % size;
        MPI_Sendrecv(&start, 1, MPI_AINT, (rank + step) % size, 0, &starts[from], 1, MPI_AINT, from,
                     0, WORLD, MPI_STATUS_IGNORE);
    }
}

static bool is_one_node(void)
{
    MPI_Comm node;
    int members;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &members);
    MPI_Comm_free(&node);
    return members == size;
}

int main(int count, char **arguments)
{
    static const int lengths[] = {1, 4, 30, 30, 300, 2500};
    start(MPI_THREAD_SINGLE);
    CHECK(count == 3 && size <= MOST_RANKS);
    unsigned key = (unsigned)strtoul(arguments[1], NULL, 10);
    const bool can_share = is_one_node();
    /* FLAVOURS and MODES have no common factor, so twenty rounds meet every pair. */
    for (int round = 0; round < strtol(arguments[2], NULL, 10); round++) {
        const enum flavour flavour =
            round % FLAVOURS == SHARED && !can_share ? ALLOCATED : round % FLAVOURS;
        element = choose_element(&key);
        longest = lengths[draw(&key, COUNT_OF(lengths))];
        open_window(flavour, &key);
        for (int i = 0; i < EPOCHS; i++) {
            const bool asserts = draw(&key, 2);
            epoch_key = key;
            run_epoch(i ? draw(&key, MODES) : round % MODES, asserts);
        }
        if (flavour == DYNAMIC)
            MPI_Win_detach(win, memory);
        MPI_Win_free(&win);
        if (flavour == CREATED || flavour == DYNAMIC)
            free(memory);
    }
    MPI_Allreduce(MPI_IN_PLACE, &accesses, 1, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0)
        printf("%ld accesses\n", accesses);
    fflush(stdout);
    return finish();
}
