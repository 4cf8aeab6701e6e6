#include "host/cli/explain/bars.h"

#include <inttypes.h>

#include "host/base/base.h"

enum { WIDTH = 720, ROW = 26, BAR_LEFT = 290, LONGEST_BAR = 270 };
enum { LEFT = 84, RIGHT = 710, TOP = 34, BOTTOM = 134, MOST_COLUMNS = 128, MOST_TICKS = 16 };

#define COLOUR "#1f66b5"

static void begin(FILE *file, const char *title, size_t height)
{
    fprintf(file,
            "<svg viewBox=\"0 0 %d %zu\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#333\" "
            "role=\"img\" aria-label=\"",
            WIDTH, height);
    print_escaped(file, title);
    fputs("\">\n<text y=\"18\" font-weight=\"bold\">", file);
    print_escaped(file, title);
    fputs("</text>\n", file);
}

static void label(FILE *file, double x, double y, const char *anchor, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    print_escaped(file, text);
    fputs("</text>\n", file);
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
    begin(sheet->file, title, ROW * (count + 1) + ROW / 2);
    for (size_t i = 0; i < count; i++) {
        const double top = ROW * (double)(i + 1) + 4;
        label(sheet->file, BAR_LEFT - 10, top + 14, "end", bars[i].label);
        fprintf(sheet->file,
                "<rect x=\"%d\" y=\"%.1f\" width=\"%d\" height=\"18\" fill=\"#e8edf3\"/>\n"
                "<rect x=\"%d\" y=\"%.1f\" width=\"%.1f\" height=\"18\" fill=\"" COLOUR "\"/>\n",
                BAR_LEFT, top, LONGEST_BAR, BAR_LEFT, top,
                LONGEST_BAR * (double)bars[i].value / (double)whole);
        label(sheet->file, BAR_LEFT + LONGEST_BAR + 50, top + 14, "end",
              figure_share(bars[i].value, whole).text);
        label(sheet->file, WIDTH - 2, top + 14, "end", format(bars[i].value).text);
    }
    fputs("</svg>\n", sheet->file);
}

static struct rank_value largest_of(const struct rank_value *values, size_t count)
{
    struct rank_value largest = values[0];
    for (size_t i = 1; i < count; i++)
        if (values[i].value > largest.value)
            largest = values[i];
    return largest;
}

void bars_by_rank(FILE *file, const char *title, const struct rank_value *values, size_t count,
                  figure_format format)
{
    const uint64_t top = larger(largest_of(values, count).value, 1);
    const size_t group = (count + MOST_COLUMNS - 1) / MOST_COLUMNS,
                 columns = (count + group - 1) / group;
    const size_t tick_step = (columns + MOST_TICKS - 1) / MOST_TICKS * (count > 1000 ? 2 : 1);
    const double step = (double)(RIGHT - LEFT) / (double)columns,
                 width = step > 75 ? 60 : 0.8 * step;
    begin(file, title, BOTTOM + 44);
    fprintf(file, "<path stroke=\"#ccc\" d=\"M%d %dH%dM%d %dH%d\"/>\n", LEFT, TOP, RIGHT, LEFT,
            BOTTOM, RIGHT);
    label(file, LEFT - 8, TOP + 4, "end", format(top).text);
    label(file, LEFT - 8, BOTTOM + 4, "end", "0");
    label(file, (LEFT + RIGHT) / 2.0, BOTTOM + 36, "middle",
          group > 1 ? "Rank; a column shows the largest of several" : "Rank");
    for (size_t column = 0; column < columns; column++) {
        const size_t first = column * group;
        const struct rank_value shown = largest_of(values + first, smaller(group, count - first));
        const double middle = LEFT + step * ((double)column + 0.5);
        const double height = (BOTTOM - TOP) * (double)shown.value / (double)top;
        fprintf(file,
                "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"" COLOUR
                "\"><title>rank %" PRIu64 ": %s</title></rect>\n",
                middle - width / 2, BOTTOM - height, width, height, shown.rank,
                format(shown.value).text);
        if (column % tick_step == 0)
            label(file, middle, BOTTOM + 18, "middle", figure_count(values[first].rank).text);
    }
    fputs("</svg>\n", file);
}
