/* Who listens on the ports that Weir has been given, and whether a newcomer can speak first. */
#include <netinet/in.h>
#include <sched.h>

#include "common.h"

enum { FIRST_PORT = 20000, LAST_PORT = 20020, MOST_DESCRIPTORS = 1024 };

static bool listens(void)
{
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
        struct sockaddr_in6 name = {0};
        int accepts = 0;
        if (!getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &(socklen_t){sizeof accepts}) &&
            accepts && !getsockname(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) &&
            name.sin6_family != AF_UNIX && ntohs(name.sin6_port) >= FIRST_PORT &&
            ntohs(name.sin6_port) <= LAST_PORT)
            return true;
    }
    return false;
}

/* Rank 0 of `group` has not named the sender, and is not in MPI when the message comes. */
static void speak_first(MPI_Comm group, bool speaks)
{
    char *buffer = allocate(LARGE, 1);
    if (speaks) {
        MPI_Request request;
        MPI_Isend(fill(buffer, LARGE, 1), LARGE, MPI_BYTE, 0, 0, group, &request);
        raise_flag("spoken");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        CHECK(await_flag("spoken", PATIENCE_MS));
        MPI_Recv(buffer, LARGE, MPI_BYTE, MPI_ANY_SOURCE, 0, group, MPI_STATUS_IGNORE);
        CHECK(filled(buffer, LARGE, 1));
    }
    CHECK(listens());
    free(buffer);
}

static void spawn_elsewhere(char **arguments)
{
    MPI_Comm other;
    MPI_Info info;
    MPI_Comm_get_parent(&other);
    const bool parent = other == MPI_COMM_NULL;
    if (parent) {
        MPI_Barrier(WORLD);
        CHECK(!listens());
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", "hostb");
        MPI_Comm_spawn(arguments[0], arguments + 1, 1, info, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
    }
    if (rank == 0)
        speak_first(other, !parent);
    MPI_Comm_disconnect(&other);
}

int main(int count, char **arguments)
{
    const char *own = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK");
    const bool apart = count == 2 && strcmp(arguments[1], "apart") == 0;
    const bool one_card = count == 2 && strcmp(arguments[1], "one-card") == 0;
    if (one_card && own && strcmp(own, "0") == 0 && !getenv("MLX5_MODEL_DIR"))
        CHECK(execlp("sh", "sh", "-c",
                     "exec \"$(dirname \"$(readlink weir)\")/with-mlx5-model\" \"$@\"", "rank",
                     arguments[0], arguments[1], (char *)NULL) == 0);
    if (apart && own && strcmp(own, "1") == 0)
        CHECK(unshare(CLONE_NEWIPC) == 0);
    start(MPI_THREAD_SINGLE);
    if (apart || one_card)
        speak_first(WORLD, rank == 1);
    else
        spawn_elsewhere(arguments);
    return finish();
}
