/* Random layouts, against a plain list of the places of their bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "host/buffer/buffer.h"
#include "tests/support/seed.h"

enum { MOST_ITEMS = 12, MOST_BYTES = 1 << 14, ROOM = 1 << 16 };

#define ITEM(...)                                                                                  \
    {                                                                                              \
        sizeof(struct weir_layout_item), __VA_ARGS__                                               \
    }

static uint64_t state;
static struct weir_layout_item items[MOST_ITEMS];
static int64_t places[MOST_BYTES];
static size_t place_count;

static int64_t between(int64_t low, int64_t high)
{
    return low + (int64_t)random_below(&state, (uint64_t)(high - low + 1));
}

/* Multiples of eight often touch, which the builder merges. */
static int64_t distance(void)
{
    return between(0, 1) ? 8 * between(0, 4) : between(-150, 150);
}

static void invent(size_t at, size_t end)
{
    for (; at < end; at += 1 + items[at].items) {
        const uint32_t inner = between(0, 1) ? 0 : (uint32_t)between(0, (int64_t)(end - at - 1));
        items[at] = (struct weir_layout_item)ITEM(inner, distance(), distance(), between(0, 5),
                                                  inner ? 0 : llabs(distance()));
        invent(at + 1, at + 1 + inner);
    }
}

static void expand(size_t at, size_t end, int64_t base)
{
    for (; at < end; at += 1 + items[at].items)
        for (uint64_t turn = 0; turn < items[at].count && place_count < MOST_BYTES; turn++) {
            const int64_t place = base + items[at].displacement + (int64_t)turn * items[at].stride;
            expand(at + 1, at + 1 + items[at].items, place);
            for (uint64_t i = 0; i < items[at].length && place_count < MOST_BYTES; i++)
                places[place_count++] = place + (int64_t)i;
        }
}

static void check_range(const weir_layout *layout, size_t offset, size_t length)
{
    static char memory[ROOM], expected[ROOM], packed[MOST_BYTES];
    char *base = memory + ROOM / 2;
    for (size_t i = 0; i < length; i++)
        base[places[offset + i]] = (char)between(0, 255);
    layout_pack(layout, (uintptr_t)base, offset, packed, length);
    for (size_t i = 0; i < length; i++)
        assert_int_equal(packed[i], base[places[offset + i]]);

    memcpy(expected, memory, ROOM);
    for (size_t i = 0; i < length; i++)
        expected[ROOM / 2 + places[offset + i]] = packed[i] = (char)between(0, 255);
    layout_unpack(layout, (uintptr_t)base, offset, packed, length);
    assert_true(memcmp(memory, expected, ROOM) == 0);

    while (length) {
        struct iovec blocks[7];
        size_t count = COUNT_OF(blocks), bytes = 0;
        const size_t listed =
            layout_blocks(layout, (uintptr_t)base, offset, length, blocks, &count);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < blocks[i].iov_len; j++)
                assert_ptr_equal((char *)blocks[i].iov_base + j, base + places[offset + bytes++]);
        assert_int_equal(bytes, listed);
        assert_in_range(listed, 1, length);
        offset += listed;
        length -= listed;
    }
}

static void equals_a_plain_list(void **unused)
{
    (void)unused;
    for (int round = 0; round < 10000; round++) {
        const size_t count = (size_t)between(1, between(1, MOST_ITEMS));
        const int64_t extent = distance() * between(1, 3);
        weir_layout *layout;
        invent(0, count);
        assert_int_equal(weir_layout_create(items, count, extent, &layout), WEIR_OK);
        place_count = 0;
        for (int64_t turn = 0; turn < 3; turn++)
            expand(0, count, turn * extent);
        assert_int_equal(!place_count, !layout->node_count);
        const size_t offset = (size_t)between(0, (int64_t)place_count);
        check_range(layout, 0, smaller(place_count, 500));
        check_range(layout, offset, (size_t)between(0, (int64_t)(place_count - offset)));
        weir_layout_free(layout);
    }
}

static void refuses_bad_items(void **unused)
{
    (void)unused;
    const struct weir_layout_item bad[][2] = {
        {ITEM(2, 0, 8, 2, 0), ITEM(0, 0, 8, 2, 4)},
        {ITEM(1, 0, 8, 2, 4), ITEM(0, 0, 8, 2, 4)},
        {ITEM(0, 0, 8, 2, 4), ITEM(0, 0, 8, UINT64_MAX, 4)},
        {ITEM(0, 0, 8, 2, 4), ITEM(0, 0, 8, 1, UINT64_MAX)},
        {ITEM(0, 0, 8, 2, 4), ITEM(0, INT64_MIN, 8, 1, 1)},
        {ITEM(1, 0, 0, UINT64_C(1) << 40, 0), ITEM(0, 0, 0, UINT64_C(1) << 40, 1)},
        {ITEM(0, 0, 8, 2, 4), {0}},
        {{0}, ITEM(0, 0, 8, 2, 4)},
    };
    weir_layout *layout = NULL;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(weir_layout_create(bad[i], 2, 64, &layout), WEIR_EINVAL);
    struct weir_layout_item deep[WEIR_LAYOUT_DEPTH + 2];
    for (uint32_t i = 0, last = COUNT_OF(deep) - 1; i <= last; i++)
        deep[i] = (struct weir_layout_item)ITEM(last - i, 0, 1, 1, i == last);
    assert_int_equal(weir_layout_create(deep, COUNT_OF(deep), 1, &layout), WEIR_EINVAL);
    assert_int_equal(weir_layout_create(deep, WEIR_LAYOUT_ITEMS + 1, 1, &layout), WEIR_ELIMIT);
    assert_null(layout);
    assert_int_equal(weir_layout_create(deep + 1, COUNT_OF(deep) - 1, 1, &layout), WEIR_OK);
    weir_layout_free(layout);
}

int main(void)
{
    state = test_seed();
    const struct CMUnitTest tests[] = {cmocka_unit_test(equals_a_plain_list),
                                       cmocka_unit_test(refuses_bad_items)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
