#include "host/adapters/coll/teams.h"

#include <pthread.h>

ASIDE int teams_open(struct module *module, enum lane lane)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    weir_team *team = module->teams[lane];
    const int code = team ? MPI_SUCCESS : team_open(module->communicator, lane, &team);
    if (code == DECLINED)
        module->declines = true;
    else if (!code)
        module->teams[lane] = team;
    pthread_mutex_unlock(&lock);
    return code;
}

void teams_close(struct module *module)
{
    for (enum lane lane = 0; lane < COLL_LANES && pml.endpoint; lane++)
        if (module->teams[lane])
            weir_team_free(module->teams[lane]);
}
