/* The firmware commands that alias keys and the copy engine need.
 *
 * The layouts are those of mlx5_ifc.h in Linux and rdma-core, and of UCX's ib_mlx5_ifc.h. A command
 * that has any bit set outside the fields that are named here is refused. */
#include "devx.h"
#include "fields.h"

enum {
    QUERY_HCA_CAP = 0x100,
    CREATE_MKEY = 0x200,
    INIT2INIT_QP = 0x50e,
    CREATE_GENERAL_OBJECT = 0xa00,
    ALLOW_OTHER_VHCA_ACCESS = 0xb16,
    KEY_OBJECT = 0xff01,
    BODY = 0x80,     /* follows the header of a command, or of its answer */
    ENTRIES = 0x880, /* of CREATE_MKEY */
    ENTRY_BITS = 0x80,
};

#define TAKE(offset, width) field_take(mailbox->in, offset, width)
#define PUT(offset, width, value) field_put(mailbox->out, offset, width, value)

static int refuse(struct mailbox *mailbox, enum firmware_status status, const char *why)
{
    if (mailbox->context->settings.log)
        fprintf(stderr, "mlx5-model: process %d: the firmware refuses: %s\n", mailbox->context->pid,
                why);
    uint32_t syndrome = 0; /* one for each cause, as on a card */
    for (const char *at = why; *at; at++)
        syndrome = (syndrome * 31 + (uint8_t)*at) & NUMBER_MASK;
    PUT(0, 8, status);
    PUT(0x20, 32, syndrome);
    return EREMOTEIO;
}

/* After every known field has been taken. */
static int check_form(struct mailbox *mailbox, size_t in_bits, size_t out_bits)
{
    if (mailbox->in_length < in_bits / 8)
        return refuse(mailbox, FIRMWARE_BAD_INPUT_LENGTH, "the command is too short");
    if (mailbox->out_length < out_bits / 8)
        return refuse(mailbox, FIRMWARE_BAD_OUTPUT_LENGTH, "no room for the answer");
    for (size_t i = 0; i < mailbox->in_length; i++)
        if (mailbox->in[i])
            return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "a reserved or unknown field is set");
    return 0;
}

static int query_capabilities(struct mailbox *mailbox)
{
    enum { GENERAL = 0, GENERAL_2 = 0x20 };
    const struct context *context = mailbox->context;
    uint64_t group = TAKE(0x30, 16) >> 1; /* the lowest bit asks for current values, not the most */
    int error = check_form(mailbox, BODY, BODY + 0x800);
    if (error)
        return error;
    if (group == GENERAL) {
        PUT(BODY + 0x20, 1, 1); /* there is a second group */
        PUT(BODY + 0x30, 16, context->host->function);
        PUT(BODY + 0x6b, 5, context->settings.copy_engine ? COPY_SHIFT : 0);
        PUT(BODY + 0x108, 1, 1); /* indirect keys with entries of one size */
        PUT(BODY + 0x748, 1, context->settings.copy_engine);
    } else if (group == GENERAL_2) {
        PUT(BODY + 0xe0, 32, context->settings.alias_bits ? 0x100 : 0);
        PUT(BODY + 0x100, 64, context->settings.alias_bits ? 0x4 : 0);
    } else {
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "no such group of capabilities");
    }
    return 0;
}

struct key_wish {
    uint64_t mode, start, length, octwords;
    uint32_t access;
    uint8_t tag;
    struct object *domain;
};

static int take_entries(struct mailbox *mailbox, const struct key_wish *wish, struct made_key *key)
{
    uint64_t entries = TAKE(0x300, 32);
    key->entry_shift = (unsigned)TAKE(BODY + 0x1db, 5);
    if (!entries || entries > MAX_KEY_ENTRIES || entries > wish->octwords ||
        key->entry_shift < 12 || wish->length > entries << key->entry_shift)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "the entries do not cover the key");
    for (size_t i = 0; i < entries; i++) {
        size_t at = ENTRIES + i * ENTRY_BITS;
        TAKE(at, 32); /* a length, which this mode ignores */
        key->entries[i].key = (uint32_t)TAKE(at + 0x20, 32);
        key->entries[i].address = TAKE(at + 0x40, 64);
    }
    return check_form(mailbox, ENTRIES + entries * ENTRY_BITS, BODY);
}

static int take_pages(struct mailbox *mailbox, const struct key_wish *wish, struct made_key *key)
{
    struct pages *pages = object_find(mailbox->context, KIND_UMEM, (uint32_t)TAKE(0x320, 32));
    uint64_t offset = TAKE(0x340, 64);
    TAKE(0x61, 1); /* the kernel sets it: the pages are named by their object */
    TAKE(0x300, 32);
    if (!pages)
        return refuse(mailbox, FIRMWARE_BAD_RESOURCE, "no such pinned pages");
    if (offset > pages->length || wish->length > pages->length - offset ||
        wish->access & ~pages->access & IBV_ACCESS_LOCAL_WRITE)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "the pinned pages do not allow the key");
    object_use(&key->region.object, pages);
    key->region.start = pages->start + offset;
    return check_form(mailbox, ENTRIES, BODY);
}

static int create_key(struct mailbox *mailbox)
{
    enum { BY_PAGES = 1, BY_ENTRIES = 3, NO_QUEUE_PAIR = 0xffffff };
    struct key_wish wish = {
        .mode = TAKE(BODY + 0x16, 2),
        .start = TAKE(BODY + 0x80, 64),
        .length = TAKE(BODY + 0xc0, 64),
        .octwords = TAKE(BODY + 0x1a0, 32),
        .access = (TAKE(BODY + 0x11, 1) ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
                  (TAKE(BODY + 0x12, 1) ? IBV_ACCESS_REMOTE_WRITE : 0) |
                  (TAKE(BODY + 0x13, 1) ? IBV_ACCESS_REMOTE_READ : 0) |
                  (TAKE(BODY + 0x14, 1) ? IBV_ACCESS_LOCAL_WRITE : 0),
        .tag = (uint8_t)TAKE(BODY + 0x38, 8),
        .domain = object_find(mailbox->context, KIND_PD, (uint32_t)TAKE(BODY + 0x68, 24)),
    };
    if (!wish.domain)
        return refuse(mailbox, FIRMWARE_BAD_RESOURCE, "no such protection domain");
    if ((wish.mode != BY_PAGES && wish.mode != BY_ENTRIES) || !wish.length || !wish.octwords ||
        !TAKE(BODY + 0x15, 1) || TAKE(BODY + 0x20, 24) != NO_QUEUE_PAIR)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "a key of no known kind");
    struct made_key *key = key_new(mailbox->context, wish.domain,
                                   wish.mode == BY_PAGES ? KEY_DIRECT : KEY_INDIRECT, wish.tag);
    if (!key)
        return refuse(mailbox, FIRMWARE_EXCEEDS_LIMIT, "no key is left");
    mailbox->made = &key->region.object;
    key->region.device_address = wish.start;
    key->region.length = wish.length;
    key->region.access = wish.access;
    int error =
        wish.mode == BY_PAGES ? take_pages(mailbox, &wish, key) : take_entries(mailbox, &wish, key);
    if (!error)
        PUT(0x48, 24, key->region.key >> 8);
    return error;
}

static void take_secret(struct mailbox *mailbox, size_t offset, uint8_t secret[SECRET_BYTES])
{
    for (size_t i = 0; i < SECRET_BYTES; i++)
        secret[i] = (uint8_t)TAKE(offset + 8 * i, 8);
}

static int export_key(struct mailbox *mailbox)
{
    const struct settings *settings = &mailbox->context->settings;
    uint64_t type = TAKE(0x90, 16);
    struct made_key *key = key_find(mailbox->context->host, (uint32_t)TAKE(0xa0, 32));
    uint8_t secret[SECRET_BYTES];
    take_secret(mailbox, 0x100, secret);
    int error = check_form(mailbox, 0x200, BODY);
    if (error)
        return error;
    if (!settings->alias_bits || !settings->alias_export)
        return refuse(mailbox, FIRMWARE_BAD_OPERATION, "no key can be exported");
    /* A registration of the verbs is the kernel's, and not the caller's to export. */
    if (type != KEY_OBJECT || !key || key->region.object.context != mailbox->context ||
        key->form == KEY_ALIAS)
        return refuse(mailbox, FIRMWARE_BAD_RESOURCE, "the caller has made no such key");
    if (key->form == KEY_INDIRECT && !settings->alias_indirect)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "an indirect key cannot be exported");
    key->exported = true;
    memcpy(key->secret, secret, sizeof secret);
    return 0;
}

static int import_key(struct mailbox *mailbox)
{
    struct context *context = mailbox->context;
    bool is_alias = TAKE(0x30, 16) == KEY_OBJECT && TAKE(0x60, 1);
    struct host *owner = function_find(context->host, (uint32_t)TAKE(BODY, 16));
    uint32_t number = (uint32_t)TAKE(BODY + 0x20, 32);
    struct object *domain = object_find(context, KIND_PD, (uint32_t)TAKE(BODY + 0x180, 32));
    uint8_t secret[SECRET_BYTES];
    take_secret(mailbox, BODY + 0x80, secret);
    if (!is_alias || !context->settings.alias_bits || !context->settings.alias_import)
        return refuse(mailbox, FIRMWARE_BAD_OPERATION, "no such object can be made");
    int error = check_form(mailbox, BODY + 0x200, BODY + 0x200);
    if (error)
        return error;
    struct made_key *target = owner ? key_find(owner, number) : NULL;
    if (!domain)
        return refuse(mailbox, FIRMWARE_BAD_RESOURCE, "no such protection domain");
    if (!target || !target->exported)
        return refuse(mailbox, FIRMWARE_BAD_RESOURCE, "this card has no such exported key");
    if (memcmp(secret, target->secret, sizeof secret) != 0 &&
        context->settings.quirk != QUIRK_any_secret)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "the secret is wrong");
    struct made_key *alias = key_new(context, domain, KEY_ALIAS, 0);
    if (!alias)
        return refuse(mailbox, FIRMWARE_EXCEEDS_LIMIT, "no key is left");
    mailbox->made = &alias->region.object;
    alias->target_host = owner;
    alias->target_number = number;
    alias->target_serial = target->serial;
    target->aliases++;
    PUT(0x40, 32, alias->region.key >> 8);
    PUT(BODY + 0x1d, 3, !context->settings.alias_sound);
    return 0;
}

static uint64_t take_opcode(struct mailbox *mailbox)
{
    TAKE(0x10, 16); /* the user's id, which the kernel fills in */
    return TAKE(0, 16);
}

int firmware_general(struct mailbox *mailbox)
{
    uint64_t opcode = take_opcode(mailbox);
    return opcode == QUERY_HCA_CAP             ? query_capabilities(mailbox)
           : opcode == ALLOW_OTHER_VHCA_ACCESS ? export_key(mailbox)
                                               : EINVAL;
}

int firmware_create(struct mailbox *mailbox)
{
    uint64_t opcode = take_opcode(mailbox);
    return opcode == CREATE_MKEY             ? create_key(mailbox)
           : opcode == CREATE_GENERAL_OBJECT ? import_key(mailbox)
                                             : EINVAL;
}

/* The one change that libmlx5 makes this way: it lets a queue pair use the copy engine. */
int firmware_modify(struct mailbox *mailbox, struct queue_pair *pair)
{
    enum { CHANGES_COPYING = 1 << 3 };
    if (take_opcode(mailbox) != INIT2INIT_QP || TAKE(0x48, 24) != pair->number)
        return EINVAL;
    bool copies = TAKE(0x40, 1) && TAKE(0x840, 64) == CHANGES_COPYING && TAKE(0x882, 1);
    int error = check_form(mailbox, 0xe80, BODY);
    if (error)
        return error;
    if (!copies || !pair->settings.copy_engine || pair->state != IBV_QPS_INIT ||
        pair->type != IBV_QPT_RC)
        return refuse(mailbox, FIRMWARE_BAD_PARAMETER, "the queue pair cannot copy");
    pair->copies = true;
    return 0;
}
