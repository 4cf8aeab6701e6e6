/* Headings, paragraphs and tables, as plain text or as HTML. In HTML all text is escaped. */
#ifndef WEIR_CLI_SHEET_H
#define WEIR_CLI_SHEET_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct sheet {
    FILE *file;
    bool html;
    char **cells; /* of the table under way */
    size_t cell_count;
};

void sheet_begin(struct sheet *sheet, const char *title);
void sheet_end(struct sheet *sheet);

void sheet_heading(struct sheet *sheet, const char *text);
__attribute__((format(printf, 2, 3))) void sheet_paragraph(struct sheet *sheet, const char *format,
                                                           ...);
void sheet_warning(struct sheet *sheet, const char *text);
void sheet_command(struct sheet *sheet, const char *text);

/* Cells fill a table row by row, from its headings on. */
__attribute__((format(printf, 2, 3))) void sheet_cell(struct sheet *sheet, const char *format, ...);
void sheet_headings(struct sheet *sheet, const char *separated_by_bars);

/* Prints the cells. `columns` has an l or an r for each, to align it, or a p for prose. */
void sheet_table(struct sheet *sheet, const char *columns);

void print_escaped(FILE *file, const char *text);

#endif
