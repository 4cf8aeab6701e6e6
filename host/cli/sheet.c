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

static void print_html_table(const struct sheet *sheet, const char *columns)
{
    const size_t count = strlen(columns);
    fputs("<div class=\"table\"><table>\n", sheet->file);
    for (size_t i = 0; i < sheet->cell_count; i++) {
        fputs(i % count ? "" : "<tr>", sheet->file);
        print_element(sheet->file, i < count ? "th" : "td",
                      columns[i % count] == 'l' ? " class=\"text\"" : "", sheet->cells[i]);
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
