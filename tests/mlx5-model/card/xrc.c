/* XRC domains. Processes on one host share a domain by opening it with the same file. */
#include "card.h"

#include <fcntl.h>
#include <sys/stat.h>

static struct xrc_domain *add_domain(struct host *host, int file, const struct stat *status)
{
    struct xrc_domain *domain = allocate(sizeof *domain);
    *domain = (struct xrc_domain){.file = file, .device = status->st_dev, .inode = status->st_ino};
    LIST_INSERT_HEAD(&host->xrc_domains, domain, link);
    return domain;
}

static int domain_of_file(struct context *context, const struct ib_uverbs_open_xrcd *input,
                          struct xrc_domain **found)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%u", context->pid, input->fd);
    if (stat(path, &status))
        return EBADF;
    LIST_FOREACH (*found, &context->host->xrc_domains, link)
        if ((*found)->device == status.st_dev && (*found)->inode == status.st_ino)
            return input->oflags & O_EXCL ? EINVAL : 0;
    if (!(input->oflags & O_CREAT))
        return EAGAIN;
    int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return EMFILE;
    *found = add_domain(context->host, file, &status);
    return 0;
}

int open_xrc_domain(struct command *command)
{
    const struct ib_uverbs_open_xrcd *input = command->input;
    struct context *context = command->context;
    struct xrc_domain *domain = NULL;
    if (!context->settings.xrc)
        return EOPNOTSUPP;
    if (input->fd == UINT32_MAX) {
        domain = add_domain(context->host, -1, &(struct stat){0});
    } else {
        int error = domain_of_file(context, input, &domain);
        if (error)
            return error;
    }
    struct xrc_handle *handle = object_new(context, KIND_XRCD, sizeof *handle);
    handle->domain = domain;
    domain->handles++;
    RESPOND(command, ib_uverbs_open_xrcd_resp, .xrcd_handle = handle->object.handle);
    return 0;
}

void xrc_handle_release(struct xrc_handle *handle)
{
    struct xrc_domain *domain = handle->domain;
    if (--domain->handles)
        return;
    if (domain->file >= 0)
        close(domain->file);
    LIST_REMOVE(domain, link);
    free(domain);
}
