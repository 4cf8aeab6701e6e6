#include "counts.h"

#include "client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int64_t mlx5_model_count(const char *name)
{
    int file = card_attribute(COUNTS_ATTRIBUTE);
    FILE *counts = file < 0 ? NULL : fdopen(file, "r");
    if (!counts)
        return -1;
    int64_t value = 0;
    size_t length = strlen(name);
    for (char line[128]; fgets(line, sizeof line, counts);)
        if (!strncmp(line, name, length) && line[length] == ' ')
            value = strtoll(line + length, NULL, 10);
    fclose(counts);
    return value;
}

bool mlx5_model_event(int host, const char *what)
{
    char name[64];
    snprintf(name, sizeof name, EVENT_ATTRIBUTE "%d/%s", host, what);
    int file = card_attribute(name);
    return file >= 0 && !close(file);
}
