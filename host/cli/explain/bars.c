#include "host/cli/explain/bars.h"

#include <inttypes.h>

#include "host/base/base.h"

/* Columns are drawn in a box of this height, one unit wide each. */
enum { HEIGHT = 100, MOST_COLUMNS = 128, MOST_TICKS = 8 };

/* These differ also to the colour-blind. */
static const char *const COLOURS[MOST_PARTS] = {"#1f66b5", "#7cc3ee", "#009e73", "#444444",
                                                "#d55e00", "#e6b000", "#cc79a7", "#9a9a9a"};

static void print_span(FILE *file, const char *text)
{
    fputs("<span>", file);
    print_escaped(file, text);
    fputs("</span>", file);
}

static void begin(FILE *file, const char *title)
{
    fputs("<figure><figcaption>", file);
    print_escaped(file, title);
    fputs("</figcaption>\n", file);
}

static void print_table(struct sheet *sheet, const struct bar *bars, size_t count, uint64_t whole,
                        figure_format format)
{
    for (size_t i = 0; i < count; i++) {
        sheet_cell(sheet, "  %s", bars[i].label);
        sheet_cell(sheet, "%s", format(bars[i].value).text);
        sheet_cell(sheet, "%s", figure_share(bars[i].value, whole).text);
    }
    sheet_table(sheet, "lrr");
}

void bars_of_whole(struct sheet *sheet, const char *title, const struct bar *bars, size_t count,
                   figure_format format)
{
    uint64_t whole = 0;
    for (size_t i = 0; i < count; i++)
        whole += smaller(bars[i].value, UINT64_MAX - whole);
    if (whole == 0)
        return;
    if (!sheet->html) {
        sheet_paragraph(sheet, "%s:", title);
        print_table(sheet, bars, count, whole, format);
        return;
    }
    begin(sheet->file, title);
    fputs("<div class=\"bars\">\n", sheet->file);
    for (size_t i = 0; i < count; i++) {
        print_span(sheet->file, bars[i].label);
        fprintf(sheet->file, "<svg><rect width=\"%.1f%%\" height=\"100%%\" fill=\"%s\"/></svg>",
                100 * (double)bars[i].value / (double)whole, COLOURS[0]);
        print_span(sheet->file, figure_share(bars[i].value, whole).text);
        print_span(sheet->file, format(bars[i].value).text);
        fputc('\n', sheet->file);
    }
    fputs("</div></figure>\n", sheet->file);
}

int rank_values_compare(const void *first, const void *second)
{
    const struct rank_value *a = first, *b = second;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return (a->rank < b->rank) - (a->rank > b->rank);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static const struct rank_value *furthest(const struct rank_value *values, size_t count,
                                         uint64_t from)
{
    const struct rank_value *found = values;
    for (size_t i = 1; i < count; i++)
        if (distance(values[i].value, from) > distance(found->value, from))
            found = &values[i];
    return found;
}

static void print_column(FILE *file, const struct rank_plot *plot, size_t column,
                         const struct rank_value *shown, uint64_t top)
{
    fprintf(file, "<g><title>rank %" PRIu64 ": %s</title>", shown->rank,
            plot->format(shown->value).text);
    const double width = plot->count < MOST_TICKS ? 0.5 : 0.8;
    double y = HEIGHT;
    for (size_t part = 0; part < (plot->legend ? MOST_PARTS : 1); part++) {
        const double height =
            HEIGHT * (double)(plot->legend ? shown->parts[part] : shown->value) / (double)top;
        y -= height;
        if (height > 0)
            fprintf(file,
                    "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.1f\" height=\"%.2f\" fill=\"%s\"/>",
                    (double)column + (1 - width) / 2, y, width, height, COLOURS[part]);
    }
    fputs("</g>\n", file);
}

static void print_legend(FILE *file, const struct rank_plot *plot)
{
    fputs("<div class=\"legend\">", file);
    for (size_t part = 0; part < MOST_PARTS; part++) {
        size_t i = 0;
        while (i < plot->count && !plot->values[i].parts[part])
            i++;
        if (i == plot->count)
            continue;
        fprintf(file, "<span style=\"border-color:%s\">", COLOURS[part]);
        print_escaped(file, plot->legend[part]);
        fputs("</span>", file);
    }
    fputs("</div>\n", file);
}

void bars_by_rank(FILE *file, const struct rank_plot *plot)
{
    const size_t count = plot->count, group = (count + MOST_COLUMNS - 1) / MOST_COLUMNS,
                 columns = (count + group - 1) / group;
    const size_t ticks = count > 1000 ? MOST_TICKS / 2 : MOST_TICKS,
                 tick_step = (columns + ticks - 1) / ticks;
    const uint64_t top = larger(furthest(plot->values, count, 0)->value, 1);
    begin(file, plot->title);
    fprintf(file,
            "<div class=\"columns\"><div class=\"scale\"><span>%s</span><span>0</span></div>\n"
            "<svg viewBox=\"0 0 %zu %d\" preserveAspectRatio=\"none\">\n",
            plot->format(top).text, columns, HEIGHT);
    for (size_t column = 0, first = 0; column < columns; column++, first += group)
        print_column(file, plot, column,
                     furthest(plot->values + first, smaller(group, count - first), plot->usual),
                     top);
    fputs("</svg><div class=\"ticks\">", file);
    for (size_t column = 0; column < columns; column += tick_step)
        fprintf(file, "<span style=\"left:%.2f%%\">%s</span>",
                100 * ((double)column + 0.5) / (double)columns,
                figure_count(plot->values[column * group].rank).text);
    fputs("</div><div class=\"axis\">Rank", file);
    if (group > 1)
        fprintf(file, "; a column shows the %s of %zu", plot->usual ? "most unusual" : "largest",
                group);
    fputs("</div></div>\n", file);
    if (plot->legend)
        print_legend(file, plot);
    fputs("</figure>\n", file);
}
