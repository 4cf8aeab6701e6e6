/* Sends itself a message, and prints it. */
#include <stdio.h>
#include <weir.h>

/* A name that the library uses inside, too. */
int settings_load(void)
{
    fprintf(stderr, "%s\n", weir_last_error());
    return 1;
}

int main(void)
{
    weir_endpoint *endpoint = NULL;
    char address[WEIR_ADDRESS_SIZE];
    char text[8] = "";
    weir_peer self = 0;
    if (weir_open(NULL, &endpoint) < 0 || weir_address(endpoint, address) < 0 ||
        weir_peer_add(endpoint, address, &self) < 0 ||
        weir_receive(endpoint, self, text, sizeof text, 7, 0, 0, NULL) < 0 ||
        weir_send(endpoint, self, "matched", sizeof text, 7, 0, WEIR_QUIET, NULL) < 0)
        return settings_load();
    struct weir_completion done = {.size = sizeof done};
    while (weir_poll(endpoint, &done, 1) == 0)
        continue;
    puts(text);
    /* The endpoint stays open: its counters must be reported all the same. */
    return done.status;
}
