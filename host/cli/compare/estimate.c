#include "host/cli/compare/estimate.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/complain.h"

static int ascending(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

struct range range_of(const double *values, size_t count)
{
    double *sorted =
        memcpy(allocated(calloc(count, sizeof *sorted)), values, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, ascending);
    const struct range range = {sorted[0], (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
                                sorted[count - 1]};
    free(sorted);
    return range;
}

/* The 97.5th percentile of Student's t. Past the table, the approximation is good to 1%. */
static double student(size_t freedom)
{
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306};
    return freedom <= COUNT_OF(table) ? table[freedom - 1] : 1.96 + 2.6 / (double)freedom;
}

/*
 * A trimmed mean of the logarithms, with Tukey and McLaughlin's interval. Pairs cancel a machine's
 * drift, and trimming a fifth at each end discards a first run with cold caches, or a disturbed
 * one.
 */
struct estimate estimate_ratio(const double *times, const double *baseline, size_t count)
{
    double *logs = allocated(calloc(count, sizeof *logs));
    for (size_t i = 0; i < count; i++)
        logs[i] = log(times[i] / baseline[i]);
    qsort(logs, count, sizeof *logs, ascending);
    const size_t trimmed = count / 5, kept = count - 2 * trimmed;
    double mean = 0, clamped_mean = 0, squares = 0;
    for (size_t i = trimmed; i < count - trimmed; i++)
        mean += logs[i] / (double)kept;
    for (size_t i = 0; i < trimmed; i++) {
        logs[i] = logs[trimmed];
        logs[count - 1 - i] = logs[count - 1 - trimmed];
    }
    for (size_t i = 0; i < count; i++)
        clamped_mean += logs[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (logs[i] - clamped_mean) * (logs[i] - clamped_mean);
    free(logs);
    if (kept < 2)
        return (struct estimate){.ratio = exp(mean)};
    const double margin = student(kept - 1) * sqrt(squares / (double)(kept * (kept - 1)));
    struct estimate estimate = {exp(mean), exp(mean - margin), exp(mean + margin), VERDICT_NOISE};
    if (estimate.high < 1)
        estimate.verdict = VERDICT_FASTER;
    if (estimate.low > 1)
        estimate.verdict = VERDICT_SLOWER;
    return estimate;
}
