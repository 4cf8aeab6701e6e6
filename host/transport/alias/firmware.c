/*
 * Commands are big-endian, with fields named by their offset and width in bits, as in mlx5_ifc.h.
 * rdma-core installs no header for them.
 */
#include "host/transport/alias/firmware.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/random.h"

enum {
    QUERY_HCA_CAP = 0x100,
    CREATE_MKEY = 0x200,
    CREATE_GENERAL_OBJECT = 0xa00,
    ALLOW_OTHER_VHCA_ACCESS = 0xb16,
    OBJECT_MKEY = 0xff01,

    HEADER_SIZE = 16,
    CAPABILITIES_SIZE = HEADER_SIZE + 4096,
    EXPORT_SIZE = 64,
    ALIAS_SIZE = HEADER_SIZE + 64,
    KEY_SIZE = 272,
    ENTRY_SIZE = 16,
    ENTRY_SHIFT = 31, /* an entry of an indirect key covers 2 GiB */
    MOST_ENTRIES = 64,
};

struct field {
    unsigned offset, width;
};

/* Of every command, and of every answer. */
static const struct field OPCODE = {0, 16}, MODIFIER = {0x30, 16};
static const struct field STATUS = {0, 8}, SYNDROME = {0x20, 32};
/* The two groups of general capabilities. */
static const struct field HAS_SECOND_GROUP = {0xa0, 1}, FUNCTION = {0xb0, 16};
static const struct field KEY_TO_REMOTE_KEY = {0x177, 1}, KEY_FOR_OTHER_FUNCTIONS = {0x1bd, 1};
/* CREATE_MKEY. */
static const struct field REMOTE_WRITE = {0x92, 1}, REMOTE_READ = {0x93, 1};
static const struct field LOCAL_WRITE = {0x94, 1}, LOCAL_READ = {0x95, 1}, MODE = {0x96, 2};
static const struct field BOUND_TO = {0xa0, 24}, PROTECTION = {0xe8, 24};
static const struct field START = {0x100, 64}, LENGTH = {0x140, 64};
static const struct field ENTRY_ROOM = {0x220, 32}, LOG_ENTRY_SIZE = {0x25b, 5};
static const struct field ENTRIES = {0x300, 32}, PAGES = {0x320, 32};
static const struct field ENTRY_LENGTH = {0, 32}, ENTRY_KEY = {0x20, 32}, ENTRY_START = {0x40, 64};
static const struct field NEW_KEY = {0x48, 24};
/* ALLOW_OTHER_VHCA_ACCESS. */
static const struct field EXPORT_TYPE = {0x90, 16}, EXPORT_KEY = {0xa0, 32};
enum { EXPORT_SECRET = 0x100 / 8 };
/* CREATE_GENERAL_OBJECT. */
static const struct field OBJECT_TYPE = {0x30, 16}, NEW_OBJECT = {0x40, 32}, IS_ALIAS = {0x60, 1};
static const struct field OWNER = {0x80, 16}, ALIAS_STATUS = {0x9d, 3}, OWNER_KEY = {0xa0, 32};
static const struct field ALIAS_PROTECTION = {0x200, 32};
enum { ALIAS_SECRET = 0x100 / 8 };

/* Into a field that is zero. */
static void put(uint8_t *bytes, struct field field, uint64_t value)
{
    for (unsigned bit = field.offset + field.width; value && bit-- > field.offset; value >>= 1)
        bytes[bit / 8] |= (uint8_t)((value & 1) << (7 - bit % 8));
}

static uint32_t get(const uint8_t *bytes, struct field field)
{
    uint32_t value = 0;
    for (unsigned bit = field.offset; bit < field.offset + field.width; bit++)
        value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static const char *device_of(const struct firmware *firmware)
{
    return firmware->protection->context->device->name;
}

/* The syndrome is what the card's maker asks for. */
static int refusal(const struct firmware *firmware, const char *action, const uint8_t *answer)
{
    enum { EXCEEDS_LIMIT = 8, NO_RESOURCES = 0xf };
    const uint32_t status = get(answer, STATUS);
    if (errno == ENOMEM || status == EXCEEDS_LIMIT || status == NO_RESOURCES)
        return FAIL(WEIR_ELIMIT, "%s has no room to %s", device_of(firmware), action);
    if (!status)
        return FAIL(WEIR_ENOTFOUND, "the driver of %s refuses to %s (%m); update it",
                    device_of(firmware), action);
    return FAIL(WEIR_ENOTFOUND,
                "the firmware of %s refuses to %s (status %#x, syndrome %#x); update it",
                device_of(firmware), action, status, get(answer, SYNDROME));
}

static bool query(const struct firmware *firmware, unsigned group,
                  uint8_t answer[CAPABILITIES_SIZE])
{
    enum { CURRENT_VALUES = 1 };
    uint8_t command[HEADER_SIZE] = {0};
    put(command, OPCODE, QUERY_HCA_CAP);
    put(command, MODIFIER, group << 1 | CURRENT_VALUES);
    return !firmware->command(firmware->protection->context, command, sizeof command, answer,
                              CAPABILITIES_SIZE);
}

int firmware_open(struct firmware *firmware, struct ibv_pd *protection)
{
    enum { GENERAL = 0, GENERAL_2 = 0x20 };
    *firmware = (struct firmware){
        .protection = protection,
        .command = mlx5_find("mlx5dv_devx_general_cmd"),
        .create = mlx5_find("mlx5dv_devx_obj_create"),
        .destroy = mlx5_find("mlx5dv_devx_obj_destroy"),
        .pin = mlx5_find("mlx5dv_devx_umem_reg_ex"),
        .unpin = mlx5_find("mlx5dv_devx_umem_dereg"),
    };
    if (!mlx5_drives(protection->context->device))
        return FAIL(WEIR_ENOTFOUND,
                    "%s is no ConnectX or BlueField, and only those have alias keys",
                    device_of(firmware));
    struct mlx5dv_pd opened = {0};
    if (!firmware->command || !firmware->create || !firmware->destroy || !firmware->pin ||
        !firmware->unpin ||
        mlx5_lay_open(&(struct mlx5dv_obj){.pd = {protection, &opened}}, MLX5DV_OBJ_PD))
        return FAIL(WEIR_ENOTFOUND,
                    "libmlx5 is too old for alias keys; install rdma-core 39 or later");
    firmware->protection_number = opened.pdn;
    uint8_t answer[CAPABILITIES_SIZE] = {0};
    if (!query(firmware, GENERAL, answer))
        return FAIL(WEIR_ENOTFOUND,
                    "%s gives this process no DEVX; it needs Linux 5.0 or later, and UCTX_EN=1 in "
                    "mlxconfig",
                    device_of(firmware));
    firmware->function = (uint16_t)get(answer, FUNCTION);
    if (!get(answer, HAS_SECOND_GROUP) || !query(firmware, GENERAL_2, answer) ||
        !get(answer, KEY_TO_REMOTE_KEY) || !get(answer, KEY_FOR_OTHER_FUNCTIONS))
        return FAIL(WEIR_ENOTFOUND,
                    "the firmware of %s has no alias keys; they need a BlueField-2 or later, with "
                    "recent firmware",
                    device_of(firmware));
    return WEIR_OK;
}

static void describe_key(const struct firmware *firmware, uint8_t *command, bool writable,
                         uint64_t start, uint64_t length, size_t entries)
{
    enum { NO_QUEUE_PAIR = 0xffffff };
    put(command, OPCODE, CREATE_MKEY);
    put(command, LOCAL_READ, 1);
    put(command, REMOTE_READ, 1);
    put(command, LOCAL_WRITE, writable);
    put(command, REMOTE_WRITE, writable);
    put(command, BOUND_TO, NO_QUEUE_PAIR);
    put(command, PROTECTION, firmware->protection_number);
    put(command, START, start);
    put(command, LENGTH, length);
    put(command, ENTRY_ROOM, entries);
    put(command, ENTRIES, entries);
}

static int create_key(const struct firmware *firmware, const uint8_t *command, size_t size,
                      struct firmware_key *made)
{
    uint8_t answer[HEADER_SIZE] = {0};
    made->object =
        firmware->create(firmware->protection->context, command, size, answer, sizeof answer);
    made->key = get(answer, NEW_KEY) << 8;
    return made->object ? WEIR_OK : refusal(firmware, "make a key", answer);
}

/*
 * The key starts at a multiple of its entries' size, and the registration behind it keeps the true
 * bounds. The firmware's own check of the length wants a page to spare.
 */
static int wrap_key(const struct firmware *firmware, const struct transport_region *region,
                    bool writable, struct firmware_key *made)
{
    enum { BY_ENTRIES_OF_ONE_SIZE = 3 };
    const uint64_t start = (uint64_t)(uintptr_t)region->address >> ENTRY_SHIFT << ENTRY_SHIFT;
    const uint64_t length = round_up((uintptr_t)region->address + region->length - start, 8);
    const size_t entries = ((length + (uint64_t)sysconf(_SC_PAGESIZE) - 1) >> ENTRY_SHIFT) + 1;
    uint8_t command[KEY_SIZE + MOST_ENTRIES * ENTRY_SIZE] = {0};
    if (entries > MOST_ENTRIES)
        return FAIL(WEIR_ELIMIT, "%zu bytes are too many for one alias key", region->length);
    describe_key(firmware, command, writable, start, length, entries);
    put(command, MODE, BY_ENTRIES_OF_ONE_SIZE);
    put(command, LOG_ENTRY_SIZE, ENTRY_SHIFT);
    for (size_t index = 0; index < entries; index++) {
        uint8_t *entry = command + KEY_SIZE + index * ENTRY_SIZE;
        put(entry, ENTRY_LENGTH, UINT64_C(1) << ENTRY_SHIFT);
        put(entry, ENTRY_KEY, region->local_key);
        put(entry, ENTRY_START, start + (index << ENTRY_SHIFT));
    }
    return create_key(firmware, command, KEY_SIZE + entries * ENTRY_SIZE, made);
}

/* The card's pages may be no larger than the alignment of the first address. */
static int wrap_pages(const struct firmware *firmware, const struct transport_region *region,
                      bool writable, struct firmware_key *made)
{
    enum { BY_PAGES = 1 };
    const uint64_t first = (uintptr_t)region->address & ~((uint64_t)sysconf(_SC_PAGESIZE) - 1);
    struct mlx5dv_devx_umem_in pages = {
        .addr = region->address,
        .size = region->length,
        .access = IBV_ACCESS_REMOTE_READ |
                  (writable ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0),
        .pgsz_bitmap = first ^ (first - 1),
    };
    if (!(made->pages = firmware->pin(firmware->protection->context, &pages)))
        return FAIL(errno == ENOMEM || errno == EFAULT ? WEIR_ELIMIT : WEIR_ENOTFOUND,
                    "%s cannot pin a buffer a second time, as its firmware needs (%m); raise "
                    "`ulimit -l`",
                    device_of(firmware));
    uint8_t command[KEY_SIZE] = {0};
    describe_key(firmware, command, writable, (uintptr_t)region->address, region->length, 1);
    put(command, MODE, BY_PAGES);
    put(command, PAGES, made->pages->umem_id);
    return create_key(firmware, command, sizeof command, made);
}

static int allow_access(const struct firmware *firmware, const struct alias_grant *grant)
{
    uint8_t command[EXPORT_SIZE] = {0}, answer[HEADER_SIZE] = {0};
    put(command, OPCODE, ALLOW_OTHER_VHCA_ACCESS);
    put(command, EXPORT_TYPE, OBJECT_MKEY);
    put(command, EXPORT_KEY, grant->index);
    memcpy(command + EXPORT_SECRET, grant->secret, sizeof grant->secret);
    return firmware->command(firmware->protection->context, command, sizeof command, answer,
                             sizeof answer)
               ? refusal(firmware, "export a key", answer)
               : WEIR_OK;
}

static int try_export(const struct firmware *firmware, const struct transport_region *region,
                      bool writable, struct firmware_key *made, struct alias_grant *grant)
{
    *made = (struct firmware_key){0};
    int status = (firmware->wraps_pages ? wrap_pages : wrap_key)(firmware, region, writable, made);
    grant->index = made->key >> 8;
    if (status || (status = allow_access(firmware, grant)))
        firmware_destroy(firmware, made);
    return status;
}

/* The capabilities do not say which kind of key can be exported, so the first export finds out. */
int firmware_export(struct firmware *firmware, const struct transport_region *region, bool writable,
                    struct firmware_key *made, struct alias_grant *grant)
{
    *grant = (struct alias_grant){.address = (uintptr_t)region->address,
                                  .length = region->length,
                                  .function = firmware->function};
    for (size_t filled = 0; filled < sizeof grant->secret; filled += sizeof(uint64_t))
        memcpy(grant->secret + filled, &(uint64_t){random_word()}, sizeof(uint64_t));
    int status = try_export(firmware, region, writable, made, grant);
    if (status == WEIR_ENOTFOUND && !firmware->has_exported && !firmware->wraps_pages) {
        firmware->wraps_pages = true;
        status = try_export(firmware, region, writable, made, grant);
    }
    if (status)
        return firmware->has_exported ? WEIR_ELIMIT : status;
    firmware->has_exported = true;
    return WEIR_OK;
}

int firmware_import(const struct firmware *firmware, const struct alias_grant *grant,
                    struct firmware_key *made)
{
    uint8_t command[ALIAS_SIZE] = {0}, answer[ALIAS_SIZE] = {0};
    put(command, OPCODE, CREATE_GENERAL_OBJECT);
    put(command, OBJECT_TYPE, OBJECT_MKEY);
    put(command, IS_ALIAS, 1);
    put(command, OWNER, grant->function);
    put(command, OWNER_KEY, grant->index);
    put(command, ALIAS_PROTECTION, firmware->protection_number);
    memcpy(command + ALIAS_SECRET, grant->secret, sizeof grant->secret);
    *made =
        (struct firmware_key){.object = firmware->create(firmware->protection->context, command,
                                                         sizeof command, answer, sizeof answer)};
    if (!made->object)
        return refusal(firmware, "import a key", answer);
    made->key = get(answer, NEW_OBJECT) << 8;
    if (!get(answer, ALIAS_STATUS))
        return WEIR_OK;
    firmware_destroy(firmware, made);
    return FAIL(WEIR_ENOTFOUND, "the firmware of %s makes aliases in a bad state (%u); update it",
                device_of(firmware), get(answer, ALIAS_STATUS));
}

bool firmware_destroy(const struct firmware *firmware, struct firmware_key *key)
{
    if (key->object && firmware->destroy(key->object))
        return false;
    if (key->pages)
        firmware->unpin(key->pages);
    *key = (struct firmware_key){0};
    return true;
}
