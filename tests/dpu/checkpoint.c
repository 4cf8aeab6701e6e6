/* A rank that outlasts SIGTERM, and sends itself a message once its input ends. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <weir.h>

int main(void)
{
    struct weir_completion completion = {.size = sizeof completion};
    char address[WEIR_ADDRESS_SIZE], word[sizeof "saved"] = "";
    weir_endpoint *endpoint;
    weir_peer self;
    signal(SIGTERM, SIG_IGN);
    if (weir_open(NULL, &endpoint) || weir_address(endpoint, address) ||
        weir_peer_add(endpoint, address, &self) || puts("open") < 0 || fflush(stdout))
        return EXIT_FAILURE;
    while (getchar() != EOF)
        continue;
    int status = weir_receive(endpoint, self, word, sizeof word, 1, 0, 0, NULL);
    if (!status)
        status = weir_send(endpoint, self, "saved", sizeof word, 1, 0, WEIR_INJECT, NULL);
    while (!status)
        status = weir_poll(endpoint, &completion, 1);
    puts(status < 0 ? weir_last_error() : completion.status ? completion.reason : word);
    return weir_close(endpoint) ? EXIT_FAILURE : EXIT_SUCCESS;
}
