/* The unit at its ports, at several depths: back to back, with stalls, and from a random state. */
#include <csetjmp>
#include <cstdarg>
#include <deque>
#include <memory>

#include "Vunit1024.h"
#include "Vunit2.h"
#include "Vunit21.h"
#include "rtl-model/ports.h"

extern "C" {
#include <cmocka.h>

#include "tests/support/seed.h"
#include "traffic.h"
}

namespace
{

template <class Unit, uint32_t depth, bool posted> class Bench
{
  public:
    static constexpr uint32_t DEPTH = depth;
    static constexpr bool POSTED = posted;

    Bench()
    {
        ports.request_valid = 0;
        reset();
    }

    void reset()
    {
        unit.reset = 1;
        for (CData level = 0; level <= 1; level++) {
            unit.clock = level;
            unit.eval();
        }
        unit.reset = 0;
        pending.clear();
    }

    /* One cycle. Checks the response on offer, and returns whether `request` was accepted. */
    bool cycle(const step *request, bool response_ready = true)
    {
        static const Operation operations[] = {INSERT, TAKE, PEEK, CANCEL, EVICT, Operation{7}};
        ports.request_valid = 0;
        if (request)
            ports.offer(operations[request->kind], request->request);
        ports.response_ready = response_ready;
        unit.clock = 0;
        unit.eval();
        if (ports.response_valid)
            check_response();
        const bool accepted = request && ports.request_ready;
        if (accepted && request->kind != STEP_INSERT)
            pending.push_back(*request);
        unit.clock = 1;
        unit.eval();
        return accepted;
    }

    void send(const step &request)
    {
        assert_true(cycle(&request));
    }

    /* Two cycles deliver every response. */
    void drain()
    {
        cycle(nullptr);
        cycle(nullptr);
        assert_true(pending.empty());
    }

    void fill()
    {
        for (uint64_t i = 1; i <= DEPTH; i++)
            send({STEP_INSERT, numbered(i), false, {}});
    }

    static match_entry numbered(uint64_t number)
    {
        return {number, 0, 1, number};
    }

  private:
    void check_response()
    {
        assert_false(pending.empty());
        step got{};
        got.found = ports.response_found;
        if (got.found)
            got.answer = ports.response();
        assert_true(steps_agree(&pending.front(), &got));
        if (ports.response_ready)
            pending.pop_front();
    }

    Unit unit;
    const ListPorts ports = posted ? LIST_PORTS(unit, posted) : LIST_PORTS(unit, unexpected);
    std::deque<step> pending;
};

const auto sustains_a_match_every_cycle = [](auto &bench) {
    bench.fill();
    for (uint64_t i = bench.DEPTH; i > 0; i--)
        bench.send({STEP_TAKE, bench.numbered(i), true, bench.numbered(i)});
    bench.drain();
};

/* With `stalls`, half of the cycles have no request, and half take no response. */
template <bool stalls>
const auto agrees_with_the_c_table = [](auto &bench) {
    uint64_t random = test_seed();
    const auto stall = [&] { return stalls && random_below(&random, 2) == 0; };
    traffic *source = traffic_open(bench.POSTED, bench.DEPTH, random_next(&random));
    for (int i = 0; i < 30000; i++) {
        const step next = traffic_next(source);
        while (stall())
            bench.cycle(nullptr, !stall());
        /* Without stalls, only an insert waits: one cycle, for the take that makes room. */
        int patience = stalls ? 1000 : next.kind == STEP_INSERT;
        while (!bench.cycle(&next, !stall()))
            assert_true(patience-- > 0);
    }
    bench.drain();
    assert_true(traffic_was_thorough(source));
    traffic_close(source);
};

const auto a_full_list_accepts_no_insert = [](auto &bench) {
    bench.fill();
    const step extra = {STEP_INSERT, bench.numbered(0), false, {}};
    for (int i = 0; i < 4; i++)
        assert_false(bench.cycle(&extra));
    for (uint64_t i = 1; i <= bench.DEPTH; i++)
        bench.send({STEP_EVICT, {}, true, bench.numbered(i)});
    bench.send({STEP_EVICT, {}, false, {}});
    bench.drain();
};

const auto near_misses_remove_nothing = [](auto &bench) {
    bench.fill();
    const match_entry entry = bench.numbered(1);
    for (const auto field :
         {&match_entry::tag, &match_entry::ignore, &match_entry::source, &match_entry::cookie}) {
        for (int bit = 0; bit < 64; bit++) {
            match_entry other = entry;
            other.*field ^= UINT64_C(1) << bit;
            bench.send({STEP_CANCEL, other, false, {}});
        }
    }
    bench.send({STEP_KINDS, entry, false, {}}); /* an undefined operation */
    bench.send({STEP_CANCEL, entry, true, entry});
    bench.drain();
};

const auto reset_drops_entries_and_requests = [](auto &bench) {
    bench.fill();
    for (int i = 0; i < 2; i++)
        bench.send({STEP_PEEK, bench.numbered(1), true, bench.numbered(1)});
    bench.reset();
    bench.send({STEP_EVICT, {}, false, {}});
    bench.drain();
};

template <class Unit, uint32_t depth, class Test> void on_both_lists(const Test &test)
{
    test(*std::make_unique<Bench<Unit, depth, true>>());
    test(*std::make_unique<Bench<Unit, depth, false>>());
}

template <const auto &test> void at_every_depth(void **)
{
    on_both_lists<Vunit2, 2>(test);
    on_both_lists<Vunit21, 21>(test);
    on_both_lists<Vunit1024, 1024>(test);
}

} // namespace

int main()
{
    constexpr int RANDOM_BITS = 2;
    VerilatedContext context;
    context.threads(1);
    context.randReset(RANDOM_BITS);
    context.randSeed(static_cast<int>(test_seed() % INT32_MAX) + 1);
    const CMUnitTest tests[] = {
        cmocka_unit_test(at_every_depth<sustains_a_match_every_cycle>),
        cmocka_unit_test(at_every_depth<agrees_with_the_c_table<false>>),
        cmocka_unit_test(at_every_depth<agrees_with_the_c_table<true>>),
        cmocka_unit_test(at_every_depth<a_full_list_accepts_no_insert>),
        cmocka_unit_test(at_every_depth<near_misses_remove_nothing>),
        cmocka_unit_test(at_every_depth<reset_drops_entries_and_requests>),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
