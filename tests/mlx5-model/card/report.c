/* What the card tells its user: counts, violations and the causes of errors. */
#include "card.h"

#include <inttypes.h>
#include <stdarg.h>

static SLIST_HEAD(, process) processes;
static struct counts total;

struct process *process_of(pid_t pid)
{
    struct process *process;
    SLIST_FOREACH(process, &processes, link)
    if (process->pid == pid)
        return process;
    process = allocate(sizeof *process);
    process->pid = pid;
    SLIST_INSERT_HEAD(&processes, process, link);
    return process;
}

void count(struct process *process, enum count which, uint64_t amount)
{
    process->counts.plain[which] += amount;
    total.plain[which] += amount;
}

static void change_level(struct counts *counts, enum level which, int64_t change)
{
    counts->levels[which].now += change;
    counts->levels[which].peak = MAX(counts->levels[which].peak, counts->levels[which].now);
}

void count_level(struct process *process, enum level which, int64_t change)
{
    change_level(&process->counts, which, change);
    change_level(&total, which, change);
}

/* Class 0 holds the empty messages, and class n those of up to 2^(n-1) bytes. */
static void add_traffic(struct traffic *traffic, uint64_t bytes)
{
    traffic->requests++;
    traffic->bytes += bytes;
    traffic->sizes[bytes < 2 ? bytes : 65 - (unsigned)__builtin_clzll(bytes - 1)]++;
}

void count_request(const struct queue_pair *pair, const struct request *request)
{
    enum service service = pair->type == IBV_QPT_RC   ? SERVICE_RC
                           : pair->type == IBV_QPT_UD ? SERVICE_UD
                                                      : SERVICE_XRC;
    const struct segments *segments = &request->segments;
    add_traffic(&pair->creator->counts.traffic[service][request->opcode], segments->length);
    add_traffic(&total.traffic[service][request->opcode], segments->length);
    for (unsigned i = 0; i < segments->count; i++)
        if (segments->at[i].inlined)
            count(pair->creator, COUNT_inline_bytes, segments->at[i].length);
}

static void print_sum(FILE *out, const char *prefix, const char *name, const struct traffic *sum)
{
    fprintf(out, "%srequests%s %" PRIu64 "\n", prefix, name, sum->requests);
    fprintf(out, "%sbytes%s %" PRIu64 "\n", prefix, name, sum->bytes);
    for (int size = 0; size < SIZE_CLASSES; size++)
        if (sum->sizes[size])
            fprintf(out, "%srequests%s.upto_%llu %" PRIu64 "\n", prefix, name, 1ULL << size >> 1,
                    sum->sizes[size]);
}

static void add_sum(struct traffic *sum, const struct traffic *part)
{
    sum->requests += part->requests;
    sum->bytes += part->bytes;
    for (int size = 0; size < SIZE_CLASSES; size++)
        sum->sizes[size] += part->sizes[size];
}

static void print_traffic(FILE *out, const char *prefix, const struct counts *counts)
{
    static const char *const services[] = {".rc", ".xrc", ".ud"};
    static const char *const opcodes[OPCODES] = {
        [MLX5_OPCODE_MMO] = "copy",
        [MLX5_OPCODE_NOP] = "nop",
        [MLX5_OPCODE_SEND] = "send",
        [MLX5_OPCODE_SEND_IMM] = "send_imm",
        [MLX5_OPCODE_RDMA_WRITE] = "write",
        [MLX5_OPCODE_RDMA_WRITE_IMM] = "write_imm",
        [MLX5_OPCODE_RDMA_READ] = "read",
        [MLX5_OPCODE_ATOMIC_CS] = "compare_swap",
        [MLX5_OPCODE_ATOMIC_FA] = "fetch_add",
    };
    struct traffic all = {0};
    for (int service = 0; service < SERVICES; service++) {
        struct traffic sum = {0};
        for (int opcode = 0; opcode < OPCODES; opcode++) {
            const struct traffic *traffic = &counts->traffic[service][opcode];
            if (!traffic->requests)
                continue;
            char name[32];
            snprintf(name, sizeof name, "%s.%s", services[service], opcodes[opcode]);
            print_sum(out, prefix, name, traffic);
            add_sum(&sum, traffic);
        }
        print_sum(out, prefix, services[service], &sum);
        add_sum(&all, &sum);
    }
    print_sum(out, prefix, "", &all);
}

static void print_counts(FILE *out, const char *prefix, const struct counts *counts)
{
#define AS_NAME(name) #name,
    static const char *const plain[] = {PLAIN_COUNTS(AS_NAME)};
    static const char *const levels[] = {LEVELS(AS_NAME)};
    print_traffic(out, prefix, counts);
    for (int i = 0; i < COUNT_KINDS; i++)
        fprintf(out, "%s%s %" PRIu64 "\n", prefix, plain[i], counts->plain[i]);
    for (int i = 0; i < LEVEL_KINDS; i++) {
        fprintf(out, "%s%s %" PRId64 "\n", prefix, levels[i], counts->levels[i].now);
        fprintf(out, "%s%s.peak %" PRId64 "\n", prefix, levels[i], counts->levels[i].peak);
    }
}

void counts_print(FILE *out)
{
    print_counts(out, "", &total);
    struct process *process;
    SLIST_FOREACH(process, &processes, link)
    {
        char prefix[32];
        snprintf(prefix, sizeof prefix, "pid.%d.", process->pid);
        print_counts(out, prefix, &process->counts);
    }
}

void violation(struct process *process, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "mlx5-model: violation in process %d: %s\n", process->pid, text);
    count(process, COUNT_violations, 1);
}

uint8_t explain(const struct queue_pair *pair, uint8_t result, const char *format, ...)
{
    if (!pair->settings.log)
        return result;
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "mlx5-model: process %d, host %" PRIu64 ", queue pair %#x: %s\n",
            pair->creator->pid, pair->settings.host, pair->number, text);
    return result;
}
