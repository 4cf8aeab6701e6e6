#include "host/adapters/layer/request.h"

#include <stdlib.h>
#include <string.h>

unsigned request_failures;

void requests_start(void)
{
    pool.lasting[SENT_AT_ONCE] = (struct request){REQUEST_DONE, .index = SENT_AT_ONCE,
                                                  .source = MPI_PROC_NULL, .tag = MPI_ANY_TAG};
    pool.lasting[FROM_NOBODY] = pool.lasting[SENT_AT_ONCE];
    pool.lasting[FROM_NOBODY].index = FROM_NOBODY;
}

int request_new_persistent(struct comm *comm, bool is_receive, struct persistent *persistent,
                           MPI_Request *handle)
{
    struct request *request = request_new(comm, is_receive);
    if (!request) {
        persistent->free(persistent);
        return MPI_ERR_NO_MEM;
    }
    request->state = REQUEST_INACTIVE;
    request->persistent = persistent;
    for (size_t i = 0; i < COUNT_OF(persistent->copies.integers); i++)
        persistent->copies.integers[i] = FIRST_INTEGER + request->index;
    *handle = handle_of(request);
    return MPI_SUCCESS;
}

static void free_facade(struct persistent *facade)
{
    free(facade);
}

ASIDE struct request *request_new_with_facade(struct comm *comm)
{
    struct persistent *facade = malloc(sizeof *facade);
    if (!facade)
        error_out_of_memory("a request");
    struct request *request = facade ? request_new(comm, false) : NULL;
    if (!request) {
        free(facade);
        return NULL;
    }
    *facade = (struct persistent){.free = free_facade};
    const uintptr_t complete = 1;
    char *row = (char *)&facade->copies + 1;
    for (size_t at = 0; at + sizeof complete <= sizeof facade->copies.integers;
         at += sizeof complete)
        memcpy(row + at, &complete, sizeof complete);
    facade->copies.integers[0] = FIRST_INTEGER + request->index;
    request->persistent = facade;
    return request;
}

ASIDE int request_issue_with_facade(struct request *request, int code, MPI_Request *handle)
{
    if (code) {
        request_end(request, code);
        request_abandon(request);
    } else {
        *handle = handle_of(request);
    }
    return code;
}

MPI_Request handle_of(const struct request *request)
{
    if (request->persistent && handle_has_copies(1))
        return (MPI_Request)((uintptr_t)&request->persistent->copies + 1);
    return handle_at_index(request->index);
}

static void destroy(struct request *request)
{
    if (request->persistent)
        request->persistent->free(request->persistent);
    request->persistent = NULL;
    request_recycle(request);
}

/* A whole has the status of its receive, and the first error of any part. */
static void report_to(struct request *whole, const struct request *part)
{
    if (part->is_receive) {
        whole->source = part->source;
        whole->tag = part->tag;
        whole->length = part->length;
    }
    whole->code = whole->code ? whole->code : part->code;
}

static void finish(struct request *request)
{
    while (request) {
        ASSERT(request->state == REQUEST_PENDING || request->state == REQUEST_ABANDONED);
        struct sequel *sequel = request->sequel;
        request->sequel = NULL;
        if (sequel)
            sequel->run(sequel, request);
        if (request->state == REQUEST_PENDING) {
            request->state = REQUEST_DONE;
            request_failures += request->code != MPI_SUCCESS;
            return;
        }
        struct request *whole = request->whole;
        if (whole)
            report_to(whole, request);
        else
            request->comm->abandoned--;
        destroy(request);
        request = whole && !--whole->parts ? whole : NULL;
    }
}

void request_abandon(struct request *request)
{
    if (request->state != REQUEST_PENDING) {
        destroy(request);
        return;
    }
    request->state = REQUEST_ABANDONED;
    request->whole = NULL;
    request->comm->abandoned++;
}

void request_join(struct request *part, struct request *whole)
{
    if (part->state != REQUEST_PENDING) {
        report_to(whole, part);
        destroy(part);
        return;
    }
    part->state = REQUEST_ABANDONED;
    part->whole = whole;
    whole->parts++;
}

/* It only keeps the pieces off the fast path. */
static void after_pieces(struct sequel *sequel, struct request *request)
{
    (void)sequel, (void)request;
}

void request_open_pieces(struct request *request)
{
    static struct sequel sequel = {after_pieces};
    request->sequel = &sequel;
    request->parts = UINT32_MAX;
}

void request_close_pieces(struct request *request, size_t started)
{
    request->parts -= UINT32_MAX - (uint32_t)started;
    if (!request->parts)
        request_end(request, request->code);
}

ASIDE int request_end(struct request *request, int code)
{
    request->code = code;
    request->source = MPI_PROC_NULL;
    request->tag = MPI_ANY_TAG;
    request->length = 0;
    finish(request);
    return code;
}

ASIDE void request_complete_slowly(struct request *request,
                                   const struct weir_completion *completion)
{
    request->cancelled = completion->status == WEIR_ECANCELLED;
    if (completion->status && !request->code)
        request->code = error_of_completion(completion);
    if (!request->parts || !--request->parts)
        finish(request);
}
