#include "provider.h"

ssize_t unsupported(void)
{
    return -FI_ENOSYS;
}

void domain_await_lock(struct domain *domain)
{
    if (pthread_mutex_trylock(&domain->lock) == 0)
        return;
    domain->waiters++;
    pthread_mutex_lock(&domain->lock);
    domain->waiters--;
}
