/*
 * The calls on arrays of requests, in which the layer's and the library's may be mixed. The library
 * gets a copy of the array that has MPI_REQUEST_NULL for each of the layer's, so indices agree.
 */
#include <stdlib.h>

#include "host/adapters/layer/collect.h"
#include "host/adapters/layer/files.h"

enum { FEW_REQUESTS = 64 };

struct array {
    int count;
    MPI_Request *handles;
};

/* The library's requests in an array. */
struct theirs {
    MPI_Request *handles; /* NULL if there are none */
    MPI_Request few[FEW_REQUESTS];
};

static inline bool is_theirs(MPI_Request handle)
{
    return !request_in_use(handle) && handle != MPI_REQUEST_NULL;
}

ASIDE static bool has_ours(struct array array)
{
    int i = 0;
    while (i < array.count && !request_of(array.handles[i]))
        i++;
    return i < array.count;
}

static inline bool is_ours_to_serve(struct array array)
{
    if (array.count <= 0 || !array.handles)
        return false;
    if (LIKELY(!layer.has_strangers))
        return true;
    layer_enter();
    const bool found = has_ours(array);
    layer_leave();
    return found;
}

static bool separate(struct theirs *theirs, struct array array)
{
    theirs->handles = array.count <= FEW_REQUESTS
                          ? theirs->few
                          : malloc((size_t)array.count * sizeof *theirs->handles);
    for (int i = 0; theirs->handles && i < array.count; i++)
        theirs->handles[i] = is_theirs(array.handles[i]) ? array.handles[i] : MPI_REQUEST_NULL;
    return theirs->handles;
}

static void merge(struct theirs *theirs, struct array array)
{
    for (int i = 0; i < array.count; i++)
        if (!request_in_use(array.handles[i]))
            array.handles[i] = theirs->handles[i];
    if (theirs->handles != theirs->few)
        free(theirs->handles);
}

static int out_of_memory(void)
{
    return comm_leave(comm_known(MPI_COMM_WORLD), error_out_of_memory("an array of requests"));
}

static bool has_failure(struct array array)
{
    for (int i = 0; i < array.count; i++) {
        const struct request *request = request_in_use(array.handles[i]);
        if (request && request->state == REQUEST_DONE && request->code)
            return true;
    }
    return false;
}

/*
 * Collects all of the layer's, and waits for each until one has failed: the others may depend on
 * what the program does about that.
 */
static inline void collect_all(struct collection *collection, struct array array,
                               MPI_Status *statuses, bool sets_null)
{
    unsigned failures = 0; /* at the last look */
    bool failed = false;
    for (int i = 0; i < array.count; i++) {
        struct request *request = request_in_use(array.handles[i]);
        MPI_Status *status = status_at(statuses, i);
        if (UNLIKELY(!request)) {
            if (sets_null)
                status_set_empty(status);
            continue;
        }
        for (unsigned waited = 0; request->state == REQUEST_PENDING && !failed; waited++) {
            if (LIKELY(failures == request_failures)) {
                progress_turn(waited);
                continue;
            }
            failures = request_failures;
            failed = collection->fault.code || has_failure(array);
        }
        if (LIKELY(request->state != REQUEST_PENDING))
            collect(collection, request, &array.handles[i], status);
        else if (status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = MPI_ERR_PENDING;
    }
}

/* Some of the library's requests advance only when they are asked for. */
static void ask_after(const struct theirs *theirs, int count)
{
    int done;
    for (int i = 0; i < count; i++)
        if (theirs->handles[i] != MPI_REQUEST_NULL)
            library.Request_get_status(theirs->handles[i], &done, MPI_STATUS_IGNORE);
}

/* Outside the gate. Returns how many are left, and leaves only those in `theirs`. */
static int test_each(struct theirs *theirs, struct array array, MPI_Status *statuses, int *code)
{
    int left = 0;
    for (int i = 0; i < array.count; i++) {
        if (theirs->handles[i] == MPI_REQUEST_NULL)
            continue;
        MPI_Status *status = status_at(statuses, i);
        int done = false;
        const int own = library.Test(&array.handles[i], &done, status);
        if (status != MPI_STATUS_IGNORE)
            status->MPI_ERROR = own || done ? own : MPI_ERR_PENDING;
        if (own)
            *code = MPI_ERR_IN_STATUS;
        if (own || done)
            theirs->handles[i] = MPI_REQUEST_NULL;
        else
            left++;
    }
    return left;
}

/* MPICH's MPI_Testall() fails on a persistent collective or a partitioned request. */
static int poll_both(struct theirs *theirs, struct array array, MPI_Status *statuses)
{
    for (int i = 0; i < array.count; i++)
        if (array.handles[i] == MPI_REQUEST_NULL)
            status_set_empty(status_at(statuses, i));
    int code = MPI_SUCCESS;
    for (int left = array.count; left && !code;) {
        progress_poll();
        layer_leave();
        left = test_each(theirs, array, statuses, &code);
        layer_enter();
    }
    if (theirs->handles != theirs->few)
        free(theirs->handles);
    return code;
}

/* The library sets the errors only if one of its own has failed. */
static void presume_success(MPI_Status *statuses, int count)
{
    for (int i = 0; statuses != MPI_STATUSES_IGNORE && i < count; i++)
        statuses[i].MPI_ERROR = MPI_SUCCESS;
}

static int block_in_library(struct theirs *theirs, struct array array, MPI_Status *statuses)
{
    presume_success(statuses, array.count);
    layer_leave();
    const int code = library.Waitall(array.count, theirs->handles, statuses);
    layer_enter();
    merge(theirs, array);
    return code;
}

ASIDE static int wait_for_mixed(struct collection collection, struct array array,
                                MPI_Status *statuses)
{
    struct theirs theirs;
    if (!separate(&theirs, array))
        return out_of_memory();
    const int code = (files_need_order() ? block_in_library : poll_both)(&theirs, array, statuses);
    collect_all(&collection, array, statuses, false);
    return collection_leave(&collection, code);
}

/* `may_end` is false if one of the layer's is pending. */
ASIDE static int test_mixed(struct collection collection, struct array array, int *flag,
                            MPI_Status *statuses, bool may_end)
{
    struct theirs theirs;
    if (!separate(&theirs, array))
        return out_of_memory();
    int code = MPI_SUCCESS, done = false;
    if (may_end)
        presume_success(statuses, array.count);
    progress_poll();
    layer_leave();
    if (may_end)
        code = (collection.keeps ? library.Request_get_status_all
                                 : library.Testall)(array.count, theirs.handles, &done, statuses);
    else
        ask_after(&theirs, array.count);
    layer_enter();
    merge(&theirs, array);
    if (done || code)
        collect_all(&collection, array, statuses, false);
    *flag = done;
    return collection_leave(&collection, code);
}

static inline int wait_for_all(struct array array, MPI_Status *statuses)
{
    struct collection collection = {.is_of_many = true};
    layer_enter();
    for (int i = 0; i < array.count; i++)
        if (UNLIKELY(is_theirs(array.handles[i])))
            return wait_for_mixed(collection, array, statuses);
    collect_all(&collection, array, statuses, true);
    return collection_leave(&collection, MPI_SUCCESS);
}

static inline int test_all(struct array array, int *flag, MPI_Status *statuses, bool keeps)
{
    struct collection collection = {.keeps = keeps, .is_of_many = true};
    bool done = true, mixed = false, polled = false;
    layer_enter();
    for (int i = 0; i < array.count; i++) {
        const struct request *request = request_in_use(array.handles[i]);
        if (request && request->state == REQUEST_PENDING && !polled) {
            progress_turn(0);
            polled = true;
        }
        done &= !request || request->state != REQUEST_PENDING;
        mixed |= !request && array.handles[i] != MPI_REQUEST_NULL;
    }
    if (UNLIKELY(mixed))
        return test_mixed(collection, array, flag, statuses, done);
    if ((*flag = done))
        collect_all(&collection, array, statuses, true);
    return collection_leave(&collection, MPI_SUCCESS);
}

/* A call that is for any one, or for some. */
struct choice {
    struct array array;
    bool waits, takes_one;
    int *indices;
    MPI_Status *statuses;
    struct collection collection;
    int found;
    bool pending, mixed; /* of what the last look has passed over */
};

static inline MPI_Status *next_status(const struct choice *choice)
{
    return choice->takes_one ? choice->statuses : status_at(choice->statuses, choice->found);
}

static inline void choose_ours(struct choice *choice)
{
    choice->pending = choice->mixed = false;
    for (int i = 0; i < choice->array.count; i++) {
        MPI_Request *handle = &choice->array.handles[i];
        struct request *request = request_in_use(*handle);
        if (!request) {
            choice->mixed |= *handle != MPI_REQUEST_NULL;
        } else if (request->state != REQUEST_DONE) {
            choice->pending |= request->state == REQUEST_PENDING;
        } else {
            collect(&choice->collection, request, handle, next_status(choice));
            choice->indices[choice->found++] = i;
            if (choice->takes_one)
                return;
        }
    }
}

/* Adds those of the library's that have ended. Negative if memory has run out. */
ASIDE static int choose_theirs(struct choice *choice)
{
    struct theirs theirs;
    if (!separate(&theirs, choice->array))
        return -1;
    const bool keeps = choice->collection.keeps;
    int *indices = choice->indices + choice->found, code, found = 0;
    MPI_Status *statuses = next_status(choice);
    layer_leave();
    if (choice->takes_one) {
        *indices = MPI_UNDEFINED;
        code = (keeps ? library.Request_get_status_any : library.Testany)(
            choice->array.count, theirs.handles, indices, &found, statuses);
        found = *indices != MPI_UNDEFINED && (found || code) ? 1 : found ? MPI_UNDEFINED : 0;
    } else {
        code = (keeps ? library.Request_get_status_some : library.Testsome)(
            choice->array.count, theirs.handles, &found, indices, statuses);
        if (!code)
            presume_success(statuses, found);
    }
    layer_enter();
    merge(&theirs, choice->array);
    choice->pending |= found != MPI_UNDEFINED;
    choice->found += found == MPI_UNDEFINED ? 0 : found;
    return code;
}

/* Sets `found`, which is MPI_UNDEFINED if no request is active. */
static inline int choose(struct choice *choice)
{
    int code = MPI_SUCCESS;
    layer_enter();
    unsigned waited = 0;
    for (;;) {
        choose_ours(choice);
        if (UNLIKELY(choice->mixed) && !(choice->takes_one && choice->found)) {
            struct choice copy = *choice; /* so that the common case stays in registers */
            if ((code = choose_theirs(&copy)) < 0)
                return out_of_memory();
            *choice = copy;
        }
        if (choice->found || code || !choice->pending || (waited && !choice->waits))
            break;
        bool changed;
        do
            changed = progress_turn(waited++) || choice->mixed;
        while (!changed && choice->waits);
        if (!changed)
            break;
    }
    /* MPI promises that requests which end at once do not starve the others of such a call. */
    if (!choice->takes_one && choice->pending && !waited)
        progress_turn(0);
    if (!choice->found && !choice->pending && !code)
        choice->found = MPI_UNDEFINED;
    return collection_leave(&choice->collection, code);
}

/* It waits, unless there is a `flag`. */
static inline int any(struct array array, int *index, int *flag, MPI_Status *status, bool keeps)
{
    struct choice choice = {array, !flag, true, index, status, .collection = {.keeps = keeps}};
    const int code = choose(&choice);
    if (choice.found != 1)
        *index = MPI_UNDEFINED;
    if (choice.found == MPI_UNDEFINED)
        status_set_empty(status);
    if (flag)
        *flag = choice.found != 0;
    return code;
}

static inline int some(struct array array, bool waits, int *found, int *indices,
                       MPI_Status *statuses, bool keeps)
{
    struct choice choice = {array,   waits,    false,
                            indices, statuses, .collection = {.keeps = keeps, .is_of_many = true}};
    const int code = choose(&choice);
    *found = choice.found;
    return code;
}

/* clang-format off */
#define ARRAY (struct array){count, requests}
#define IF_VALID(pointers, served) \
    is_ours_to_serve(ARRAY) && (pointers) && status_is_valid(statuses) ? (served) : FORWARD

#define TESTS(all_name, any_name, some_name, keeps) \
    SERVE(all_name, (int count, MPI_Request *requests, int *flag, MPI_Status *statuses), \
          (count, requests, flag, statuses), IF_VALID(flag, test_all(ARRAY, flag, statuses, keeps))) \
    SERVE(any_name, (int count, MPI_Request *requests, int *index, int *flag, MPI_Status *statuses), \
          (count, requests, index, flag, statuses), \
          IF_VALID(index && flag, any(ARRAY, index, flag, statuses, keeps))) \
    SOME(some_name, false, keeps)

#define SOME(name, waits, keeps) \
    SERVE(name, (int count, MPI_Request *requests, int *found, int *indices, MPI_Status *statuses), \
          (count, requests, found, indices, statuses), \
          IF_VALID(found && indices, some(ARRAY, waits, found, indices, statuses, keeps)))

SERVE(Waitall, (int count, MPI_Request *requests, MPI_Status *statuses), (count, requests, statuses),
      IF_VALID(true, wait_for_all(ARRAY, statuses)))
SERVE(Waitany, (int count, MPI_Request *requests, int *index, MPI_Status *statuses),
      (count, requests, index, statuses), IF_VALID(index, any(ARRAY, index, NULL, statuses, false)))
SOME(Waitsome, true, false)
TESTS(Testall, Testany, Testsome, false)
TESTS(Request_get_status_all, Request_get_status_any, Request_get_status_some, true)
/* clang-format on */
