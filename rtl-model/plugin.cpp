/* Turns the table's operations into clock cycles of the Verilated unit. It keeps no entry. */
#include <memory>
#include <mutex>

#include <verilated_vcd_c.h>

#include "Vunit.h"
#include "rtl-model/plugin.h"
#include "rtl-model/ports.h"

namespace
{

/* Verilator's own file would abort the process on a write error. */
class Waveform final : private VerilatedVcdFile
{
  public:
    Waveform(Vunit &unit, const rtl_recorder &recorder) : recorder(recorder), trace(this)
    {
        unit.trace(&trace, ALL_LEVELS);
        trace.open("waveform");
    }

    void sample()
    {
        trace.dump(half_cycles++);
    }

  private:
    static constexpr int ALL_LEVELS = 99;

    bool open(const std::string &) override
    {
        return true;
    }

    void close() override
    {
    }

    ssize_t write(const char *text, ssize_t length) override
    {
        recorder.write(recorder.context, text, static_cast<uint64_t>(length));
        return length;
    }

    const rtl_recorder recorder;
    uint64_t half_cycles = 0;
    VerilatedVcdC trace; /* last, because it writes while it is destroyed */
};

struct List {
    rtl_model &model;
    ListPorts ports;
};

/* Verilator's runtime changes global state when a model or a trace is made or destroyed. */
std::mutex runtime_lock;

/* One for all models, and never destroyed: the runtime keeps pointers to it in every thread. */
VerilatedContext *shared_context()
{
    static VerilatedContext *context;
    if (!context) {
        context = new VerilatedContext;
        context->threads(1); /* or it starts a thread for each core */
        context->traceEverOn(true);
    }
    return context;
}

} // namespace

struct rtl_model {
    Vunit unit{shared_context(), "weir"};
    List lists[2]{{*this, LIST_PORTS(unit, posted)}, {*this, LIST_PORTS(unit, unexpected)}};
    std::unique_ptr<Waveform> waveform;

    explicit rtl_model(const rtl_recorder *recorder)
    {
        if (recorder)
            waveform = std::make_unique<Waveform>(unit, *recorder);
        for (const List &list : lists)
            list.ports.response_ready = 1;
        unit.reset = 1;
        cycle();
        unit.reset = 0;
    }

    void cycle()
    {
        for (CData level = 0; level <= 1; level++) {
            unit.clock = level;
            unit.eval();
            if (waveform)
                waveform->sample();
        }
    }
};

namespace
{

/* The unit is ready at once: responses are never held up, and the caller never overfills a list. */
const List &request(void *state, Operation operation, const match_entry &entry)
{
    const List &list = *static_cast<const List *>(state);
    list.ports.offer(operation, entry);
    list.model.cycle();
    list.ports.request_valid = 0;
    return list;
}

template <Operation operation>
bool search(void *state, const match_entry *query, match_entry *found)
{
    const List &list = request(state, operation, *query);
    while (!list.ports.response_valid)
        list.model.cycle();
    if (list.ports.response_found)
        *found = list.ports.response();
    return list.ports.response_found;
}

void insert(void *state, const match_entry *entry)
{
    request(state, INSERT, *entry);
}

bool cancel(void *state, const match_entry *entry)
{
    match_entry found;
    return search<CANCEL>(state, entry, &found);
}

bool evict(void *state, match_entry *found)
{
    const match_entry unused{};
    return search<EVICT>(state, &unused, found);
}

const match_list_ops list_ops = {insert, search<TAKE>, search<PEEK>, cancel, evict};

rtl_model *open_model(const rtl_recorder *recorder)
{
    const std::lock_guard<std::mutex> guard(runtime_lock);
    try {
        return new rtl_model(recorder);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

match_list model_list(rtl_model *model, rtl_list which)
{
    return {&list_ops, &model->lists[which], RTL_DEPTH};
}

uint64_t model_cycles(const rtl_model *model)
{
    return model->unit.cycles;
}

void close_model(rtl_model *model)
{
    const std::lock_guard<std::mutex> guard(runtime_lock);
    delete model;
}

} // namespace

extern "C" __attribute__((visibility("default"))) const rtl_plugin weir_rtl_plugin = {
    RTL_PLUGIN_VERSION, RTL_DEPTH, open_model, model_list, model_cycles, close_model};
