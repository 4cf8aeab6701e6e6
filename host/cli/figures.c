#include "host/cli/figures.h"

#include <inttypes.h>
#include <stdio.h>

struct figure figure_count(uint64_t count)
{
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct figure figure = {""};
    for (int i = 0, used = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            figure.text[used++] = ',';
        figure.text[used++] = digits[i];
    }
    return figure;
}

static struct figure scaled(double value, double step, const char *const *units)
{
    for (; value >= 999.5 && units[1]; units++)
        value /= step;
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, value < 999.5 ? "%.3g %s" : "%.0f %s", value, *units);
    return figure;
}

struct figure figure_bytes(uint64_t bytes)
{
    return scaled((double)bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", NULL});
}

struct figure figure_time(double ns)
{
    if (ns > 0 && ns < 0.1)
        return (struct figure){"<0.1 ns"};
    return scaled(ns, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct figure figure_duration(uint64_t ns)
{
    return figure_time((double)ns);
}

struct figure figure_share(uint64_t part, uint64_t whole)
{
    struct figure figure = {"-"};
    if (!whole)
        return figure;
    const double percent = 100 * (double)part / (double)whole;
    if (part == 0 || part == whole)
        snprintf(figure.text, sizeof figure.text, "%.0f%%", percent);
    else if (percent < 0.1)
        figure = (struct figure){"<0.1%"};
    else
        snprintf(figure.text, sizeof figure.text, "%.1f%%", percent > 99.9 ? 99.9 : percent);
    return figure;
}
