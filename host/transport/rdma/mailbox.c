/* Mailboxes, a page of them to a registration. Peers can only read them. */
#include <stdlib.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/transport/rdma/parts.h"

struct rdma_mailbox_page {
    struct rdma_block block;
    TAILQ_ENTRY(rdma_mailbox_page) sibling; /* those with room come first */
    unsigned free_count;
    uint16_t free[];
};

static int add_page(struct rdma *rdma)
{
    const size_t size = (size_t)sysconf(_SC_PAGESIZE), count = size / sizeof(struct wire_mailbox);
    struct rdma_mailbox_page *page = calloc(1, sizeof *page + count * sizeof *page->free);
    if (!page)
        return FAIL(WEIR_ENOMEM, "out of memory for a connection");
    const int status = rdma_block_open(rdma, size, IBV_ACCESS_REMOTE_READ, &page->block);
    if (status) {
        free(page);
        return status;
    }
    for (; page->free_count < count; page->free_count++)
        page->free[page->free_count] = (uint16_t)page->free_count;
    TAILQ_INSERT_HEAD(&rdma->mailbox_pages, page, sibling);
    return WEIR_OK;
}

int rdma_mailbox_open(struct rdma_peer *peer)
{
    struct rdma *rdma = peer->rdma;
    const struct rdma_mailbox_page *first = TAILQ_FIRST(&rdma->mailbox_pages);
    const int status = first && first->free_count ? WEIR_OK : add_page(rdma);
    if (status)
        return status;
    struct rdma_mailbox_page *page = peer->mailbox_page = TAILQ_FIRST(&rdma->mailbox_pages);
    peer->mailbox = (struct wire_mailbox *)page->block.memory + page->free[--page->free_count];
    peer->mailbox_keys = page->block.registration;
    atomic_store_explicit(&peer->mailbox->consumed, 0, memory_order_relaxed);
    atomic_store_explicit(&peer->mailbox->serial, (uint32_t)random_word() | 1,
                          memory_order_relaxed);
    if (!page->free_count) {
        TAILQ_REMOVE(&rdma->mailbox_pages, page, sibling);
        TAILQ_INSERT_TAIL(&rdma->mailbox_pages, page, sibling);
    }
    return WEIR_OK;
}

void rdma_mailbox_close(struct rdma_peer *peer)
{
    struct rdma_mailbox_page *page = peer->mailbox_page;
    if (!page)
        return;
    atomic_store_explicit(&peer->mailbox->serial, 0, memory_order_relaxed);
    page->free[page->free_count++] =
        (uint16_t)(peer->mailbox - (struct wire_mailbox *)page->block.memory);
    TAILQ_REMOVE(&peer->rdma->mailbox_pages, page, sibling);
    TAILQ_INSERT_HEAD(&peer->rdma->mailbox_pages, page, sibling);
}

void rdma_mailbox_pages_close(struct rdma *rdma)
{
    for (struct rdma_mailbox_page *page = TAILQ_FIRST(&rdma->mailbox_pages), *next; page;
         page = next) {
        next = TAILQ_NEXT(page, sibling);
        rdma_block_close(&page->block);
        free(page);
    }
}
