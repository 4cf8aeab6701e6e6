/* What pairs of times say about their ratio. */
#ifndef WEIR_CLI_COMPARE_ESTIMATE_H
#define WEIR_CLI_COMPARE_ESTIMATE_H

#include <stddef.h>

enum verdict { VERDICT_UNKNOWN, VERDICT_NOISE, VERDICT_FASTER, VERDICT_SLOWER };

struct estimate {
    double ratio;
    double low, high;     /* the 95% confidence interval */
    enum verdict verdict; /* unknown for one pair, which gives no interval */
};

/* For `times[i] / baseline[i]`. The count and the times are positive. */
struct estimate estimate_ratio(const double *times, const double *baseline, size_t count);

struct range {
    double least, median, most;
};

struct range range_of(const double *values, size_t count);

#endif
