#include "host/cli/sheet.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/base.h"
#include "host/cli/complain.h"

enum { WIDTH = 96, MOST_COLUMNS = 16, LONGEST_TEXT = 2048 };

void print_escaped(FILE *file, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text, file);
    }
}

static void print_element(FILE *file, const char *name, const char *attributes, const char *text)
{
    fprintf(file, "<%s%s>", name, attributes);
    print_escaped(file, text);
    fprintf(file, "</%s>\n", name);
}

static const char STYLE[] =
    "body{font:16px/1.5 system-ui,sans-serif;color:#222;background:#fff;max-width:48rem;"
    "margin:2rem auto;padding:0 1rem;overflow-wrap:anywhere}"
    "h1{font-size:1.7rem}h2{font-size:1.15rem;margin:2.2rem 0 .5rem}p{margin:.5rem 0}"
    "svg{display:block;width:100%;height:auto}.table{overflow-x:auto}"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:.92rem;width:100%}"
    "th,td{padding:.2rem .7rem;text-align:right;white-space:nowrap;border-bottom:1px solid #e4e4e4}"
    "th{border-color:#888}.text{text-align:left}.prose{text-align:left;white-space:normal;min-"
    "width:16rem}"
    "figure{margin:1.2rem 0;font-size:.85rem}figcaption{font-weight:bold;margin-bottom:.5rem}"
    ".bars{display:grid;grid-template-columns:38% 1fr 3.5em auto;gap:.3rem "
    ".6rem;align-items:center;"
    "text-align:right;line-height:1.2}.bars svg{height:1.1rem;min-width:0;background:#e8edf3}"
    ".bars span:nth-child(4n){min-width:4.5em}.bars svg+span,.bars "
    "span:nth-child(4n),.scale,.ticks{white-space:nowrap}"
    ".columns{display:grid;grid-template-columns:4.5em minmax(0,1fr);column-gap:.5rem}"
    ".columns svg{height:8rem;min-width:0;border:solid #ccc;border-width:1px 0}"
    ".scale{display:flex;flex-direction:column;justify-content:space-between;align-items:end;"
    "margin:-.7em "
    "0}.ticks,.axis{grid-column:2;position:relative;min-height:1.5em;text-align:center}"
    ".ticks span{position:absolute;transform:translateX(-50%)}"
    ".legend{display:flex;flex-wrap:wrap;gap:.4rem 1rem;margin-top:.4rem;justify-content:center}"
    ".legend span{border-left:1em solid;padding-left:.4em;line-height:1}"
    ".warning{background:#fdf3e1;border-left:4px solid #c9560c;padding:.5rem .8rem}"
    "pre{background:#f1f4f8;padding:.8rem 1rem;border-radius:4px;overflow-x:auto}";

void sheet_begin(struct sheet *sheet, const char *title)
{
    if (!sheet->html) {
        fprintf(sheet->file, "%s\n", title);
        return;
    }
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
          sheet->file);
    print_element(sheet->file, "title", "", title);
    fprintf(sheet->file, "<style>%s</style>\n", STYLE);
    print_element(sheet->file, "h1", "", title);
}

void sheet_end(struct sheet *sheet)
{
    if (sheet->html)
        fputs("</html>\n", sheet->file);
}

void sheet_heading(struct sheet *sheet, const char *text)
{
    if (sheet->html)
        print_element(sheet->file, "h2", "", text);
    else
        fprintf(sheet->file, "\n%s\n", text);
}

void sheet_command(struct sheet *sheet, const char *text)
{
    if (sheet->html)
        print_element(sheet->file, "pre", "", text);
    else
        fprintf(sheet->file, "\n  %s\n", text);
}

static void print_filled(FILE *file, const char *text)
{
    fputc(' ', file);
    for (int column = 1; *text;) {
        const int length = (int)strcspn(text, " ");
        if (column > 1 && column + 1 + length > WIDTH)
            column = fprintf(file, "\n ") - 1;
        column += fprintf(file, " %.*s", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', file);
}

void sheet_paragraph(struct sheet *sheet, const char *format, ...)
{
    char text[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (sheet->html)
        print_element(sheet->file, "p", "", text);
    else
        print_filled(sheet->file, text);
}

void sheet_warning(struct sheet *sheet, const char *text)
{
    if (sheet->html)
        print_element(sheet->file, "p", " class=\"warning\"", text);
    else
        print_filled(sheet->file, text);
}

void sheet_cell(struct sheet *sheet, const char *format, ...)
{
    sheet->cells = allocated(reallocarray(sheet->cells, sheet->cell_count + 1, sizeof(char *)));
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&sheet->cells[sheet->cell_count++], format, arguments) < 0)
        allocated(NULL);
    va_end(arguments);
}

void sheet_headings(struct sheet *sheet, const char *separated_by_bars)
{
    for (const char *next = separated_by_bars; *next;) {
        const int length = (int)strcspn(next, "|");
        sheet_cell(sheet, "%.*s", length, next);
        next += length + (next[length] == '|');
    }
}

static const char *class_of(char column)
{
    if (column == 'r')
        return "";
    return column == 'l' ? " class=\"text\"" : " class=\"prose\"";
}

static void print_html_table(const struct sheet *sheet, const char *columns)
{
    const size_t count = strlen(columns);
    fputs("<div class=\"table\"><table>\n", sheet->file);
    for (size_t i = 0; i < sheet->cell_count; i++) {
        fputs(i % count ? "" : "<tr>", sheet->file);
        print_element(sheet->file, i < count ? "th" : "td", class_of(columns[i % count]),
                      sheet->cells[i]);
    }
    fputs("</table></div>\n", sheet->file);
}

static void print_text_table(const struct sheet *sheet, const char *columns)
{
    const size_t count = strlen(columns);
    size_t widths[MOST_COLUMNS] = {0};
    for (size_t i = 0; i < sheet->cell_count; i++)
        widths[i % count] = larger(widths[i % count], strlen(sheet->cells[i]));
    /* Spaces are owed until text follows, so that no line ends in any. */
    for (size_t i = 0, owed = 0; i < sheet->cell_count; i++) {
        const size_t padding = widths[i % count] - strlen(sheet->cells[i]);
        const bool right = columns[i % count] == 'r';
        owed = (i % count ? owed : 0) + 2 + (right ? padding : 0);
        if (*sheet->cells[i]) {
            fprintf(sheet->file, "%*s%s", (int)owed, "", sheet->cells[i]);
            owed = 0;
        }
        owed += right ? 0 : padding;
        if (i % count == count - 1)
            fputc('\n', sheet->file);
    }
}

void sheet_table(struct sheet *sheet, const char *columns)
{
    (sheet->html ? print_html_table : print_text_table)(sheet, columns);
    while (sheet->cell_count)
        free(sheet->cells[--sheet->cell_count]);
    free(sheet->cells);
    sheet->cells = NULL;
}
