#include "host/cli/size/plot.h"

#include "host/cli/figures.h"

enum { WIDTH = 720, HEIGHT = 320, LEFT = 76, RIGHT = 690, TOP = 36, BOTTOM = 268 };

/* The second is dashed too, so that it shows where both coincide, and in grey. */
static const char *const colours[] = {"#1f66b5", "#c9560c"};
static const char *const dashes[] = {"none", "7 4"};

/* Both take a fraction of their axis. */
static double across(double fraction)
{
    return LEFT + fraction * (RIGHT - LEFT);
}

static double up(double fraction)
{
    return BOTTOM - fraction * (BOTTOM - TOP);
}

static void label(FILE *file, double x, double y, const char *anchor, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, text);
}

static void begin_line(FILE *file, size_t series)
{
    fprintf(file,
            "<path fill=\"none\" stroke=\"%s\" stroke-width=\"2\" stroke-dasharray=\"%s\" d=\"",
            colours[series], dashes[series]);
}

static void begin(FILE *file, const char *x_title, const char *y_title, const char *const legend[2])
{
    fprintf(file,
            "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s against %s\" "
            "font-family=\"sans-serif\" font-size=\"12\" fill=\"#333\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
            "<text transform=\"translate(14 %d) rotate(-90)\" text-anchor=\"middle\">%s</text>\n",
            WIDTH, HEIGHT, y_title, x_title, (TOP + BOTTOM) / 2, y_title);
    label(file, across(0.5), HEIGHT - 10, "middle", x_title);
    for (size_t series = 0; series < 2; series++) {
        const double x = across(0.3 * (double)series);
        begin_line(file, series);
        fprintf(file, "M%.1f 14h29\"/>\n", x);
        label(file, x + 36, 18, "start", legend[series]);
    }
}

static void y_tick(FILE *file, double fraction, const char *text)
{
    fprintf(file, "<path stroke=\"#ddd\" d=\"M%d %.1fH%d\"/>\n", LEFT, up(fraction), RIGHT);
    label(file, LEFT - 8, up(fraction) + 4, "end", text);
}

static void x_tick(FILE *file, double fraction, const char *text)
{
    fprintf(file, "<path stroke=\"#999\" d=\"M%.1f %dv5\"/>\n", across(fraction), BOTTOM);
    label(file, across(fraction), BOTTOM + 19, "middle", text);
}

static void offload_series(FILE *file, const struct study *study, size_t count, enum model model)
{
    begin_line(file, model);
    for (size_t i = 0; i < count; i++)
        fprintf(file, "%c%.1f %.1f", i ? 'L' : 'M', across((double)i / (double)(count - 1)),
                up(share_of(&study->points[i].outcomes[model])));
    fputs("\"/>\n", file);
    for (size_t i = 0; i < count; i++) {
        const double share = share_of(&study->points[i].outcomes[model]);
        fprintf(file,
                "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\" fill=\"%s\"><title>%s, %u entries: "
                "%.2f%%</title></circle>\n",
                across((double)i / (double)(count - 1)), up(share), 4 - (int)model, colours[model],
                model_names[model], study->points[i].capacity.posted, 100 * share);
    }
}

void plot_offload(FILE *file, const struct study *study)
{
    const size_t count = study->point_count - study->question.has_extra;
    char linked[64];
    snprintf(linked, sizeof linked, "dpu, over a link of %s",
             figure_time((double)study->question.costs.link_ns).text);
    begin(file, "Capacity of each list (entries)", "Matched in the engine",
          (const char *const[]){"embedded", linked});
    for (unsigned quarter = 0; quarter <= 4; quarter++) {
        char text[8];
        snprintf(text, sizeof text, "%u%%", 25 * quarter);
        y_tick(file, quarter / 4.0, text);
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t entries = study->points[i].capacity.posted;
        char text[16];
        snprintf(text, sizeof text, entries < 1024 ? "%u" : "%uk",
                 entries < 1024 ? entries : entries / 1024);
        x_tick(file, (double)i / (double)(count - 1), text);
    }
    for (enum model model = 0; model < MODELS; model++)
        offload_series(file, study, count, model);
    fputs("</svg>\n", file);
}

/* One, two or five times a power of ten, that divides the range into at most five parts. */
static uint64_t round_step(uint64_t range)
{
    uint64_t step = 1;
    for (unsigned i = 0; step * 5 < range; i++)
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    return step;
}

void plot_depth(FILE *file, const struct study *study)
{
    const struct profile *profile = &study->profile;
    const uint64_t peak = larger(
        larger(profile->queues[QUEUE_POSTED].peak, profile->queues[QUEUE_UNEXPECTED].peak), 1);
    const uint64_t depth_step = round_step(peak);
    const uint64_t top = (peak + depth_step - 1) / depth_step * depth_step;
    const size_t moments = profile_moments(profile);
    const uint64_t length = moments * profile->moment_ns;
    begin(file, "Time since the first rank started", "Deepest queue of any rank", queue_names);
    for (uint64_t depth = 0; depth <= top; depth += depth_step)
        y_tick(file, (double)depth / (double)top, figure_count(depth).text);
    for (uint64_t time = 0; time <= length; time += round_step(length))
        x_tick(file, (double)time / (double)length, time ? figure_time((double)time).text : "0");
    for (enum queue queue = 0; queue < QUEUES; queue++) {
        begin_line(file, queue);
        fprintf(file, "M%d %d", LEFT, BOTTOM);
        for (size_t i = 0; i < moments; i++)
            fprintf(file, "V%.1fH%.1f", up(profile->queues[queue].timeline[i] / (double)top),
                    across((double)(i + 1) / (double)moments));
        fputs("\"/>\n", file);
    }
    fputs("</svg>\n", file);
}
