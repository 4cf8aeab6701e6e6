/* Settings, read from their sources and checked. */
#ifndef WEIR_SETTINGS_H
#define WEIR_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "host/settings/table.h"

enum { SETTING_TEXT_SIZE = 1024 };

#define SETTING_NUMBER_FIELD(field, ...) uint64_t field;
#define SETTING_CHOICE_FIELD(field, ...) unsigned field;
#define SETTING_SWITCH_FIELD(field, ...) bool field;
#define SETTING_TEXT_FIELD(field, ...) char field[SETTING_TEXT_SIZE];
#define SETTING_GIVEN_FIELD(field, ...) bool field;

struct settings {
    SETTINGS_TABLE(SETTING_NUMBER_FIELD, SETTING_NUMBER_FIELD, SETTING_CHOICE_FIELD,
                   SETTING_SWITCH_FIELD, SETTING_TEXT_FIELD)
    /* Whether some source set it, rather than the default. */
    struct {
        SETTINGS_TABLE(SETTING_GIVEN_FIELD, SETTING_GIVEN_FIELD, SETTING_GIVEN_FIELD,
                       SETTING_GIVEN_FIELD, SETTING_GIVEN_FIELD)
    } given;
};

/*
 * From weakest to strongest: the defaults, /etc/weir.conf, FI_WEIR_*, WEIR_*, and `overrides`
 * ("name=value,name=value", or NULL).
 */
int settings_load(struct settings *settings, const char *overrides);

#endif
