/* What only the ioctl interface reaches: doorbell pages, the firmware, and the keys that it makes.
 */
#ifndef MLX5_MODEL_DEVX_H
#define MLX5_MODEL_DEVX_H

#include "card.h"

enum { SECRET_BYTES = 32, MAX_KEY_ENTRIES = 64, MAILBOX_BYTES = 8192 };

/* Pinned pages that have no key yet. */
struct pages {
    struct object object;
    uint64_t start, length;
    uint32_t access;
};

enum key_form { KEY_DIRECT, KEY_INDIRECT, KEY_ALIAS };

struct made_key {
    struct region region;
    enum key_form form;
    uint64_t serial; /* never comes back, unlike the key's number */
    bool exported;
    uint8_t secret[SECRET_BYTES];
    unsigned aliases;
    /* Indirect: entries of one size, each a range of another key. */
    unsigned entry_shift;
    struct segment entries[MAX_KEY_ENTRIES];
    /* Alias: a key of some function of the same card. */
    struct host *target_host;
    uint32_t target_number;
    uint64_t target_serial;
};

/* One command to the firmware. It takes the fields that it knows out of `in`. */
struct mailbox {
    struct context *context;
    size_t in_length, out_length;
    uint8_t in[MAILBOX_BYTES], out[MAILBOX_BYTES];
    struct object *made;
};

enum firmware_status {
    FIRMWARE_OK,
    FIRMWARE_BAD_OPERATION = 2,
    FIRMWARE_BAD_PARAMETER = 3,
    FIRMWARE_BAD_RESOURCE = 5,
    FIRMWARE_EXCEEDS_LIMIT = 8,
    FIRMWARE_BAD_INPUT_LENGTH = 0x50,
    FIRMWARE_BAD_OUTPUT_LENGTH = 0x51,
};

/* firmware.c. These return an errno: EINVAL if the kernel stops the command, and EREMOTEIO if the
 * firmware refuses it, with its status in `out`. */
int firmware_general(struct mailbox *mailbox);
int firmware_create(struct mailbox *mailbox);
int firmware_modify(struct mailbox *mailbox, struct queue_pair *pair);

/* keys.c */
/* NULL if the function has no key left. */
struct made_key *key_new(struct context *context, struct object *domain, enum key_form form,
                         uint8_t tag);
/* NULL unless the firmware has made a key of that number. */
struct made_key *key_find(const struct host *host, uint32_t number);

#endif
