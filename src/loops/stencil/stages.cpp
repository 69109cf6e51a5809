#include "loops/stencil/stages.hpp"

#include <algorithm>
#include <limits>
#include <optional>

namespace fusile::stencil {
namespace {

constexpr int inlined = std::numeric_limits<int>::max();

// Finds each sweep's spread, and returns the last sweep that reads each func from its buffer.
std::vector<int> follow_reads(const Pipeline& pipeline, Stages& stages) {
    std::vector<int> last_reader(pipeline.funcs.size(), none);
    std::vector<std::optional<Reach>> needed(pipeline.funcs.size());
    for (int number = 0; number <= stages.last_sweep(); ++number) {
        Sweep& sweep = stages.sweeps[number];
        std::optional<Reach> spread;
        const auto include = [](std::optional<Reach>& hull, const Reach& reach) {
            if (!hull) hull = reach;
            hull->include(reach);
        };
        for (const Sweep::Write& write : sweep.writes)
            include(needed[write.value.func], Reach() + write.value.shift);
        for (int id = static_cast<int>(needed.size()) - 1; id >= 0; --id) {
            if (!needed[id]) continue;
            const Reach reach = *std::exchange(needed[id], {});
            const Func& func = pipeline.funcs[id];
            if (stages.is_buffered(id, number)) {
                include(spread, reach);
                last_reader[id] = number;
            } else {
                for (const Read& read : func.reads) include(needed[read.func], reach + read.shift);
            }
        }
        sweep.spread = spread.value_or(Reach());
    }
    return last_reader;
}

// A stage takes over the buffer of one that no sweep reads any more.
void share_buffers(const Pipeline& pipeline, Stages& stages, std::span<const int> last_reader) {
    std::vector<int> busy_until(stages.buffers.size(), inlined);
    for (int number = 0; number < stages.last_sweep(); ++number) {
        for (Sweep::Write& write : stages.sweeps[number].writes) {
            if (write.buffer != none) continue;
            const int func = write.value.func;
            const DType dtype = pipeline.funcs[func].term.dtype;
            int buffer = 0;
            while (buffer < std::ssize(busy_until) &&
                   (busy_until[buffer] >= number || stages.buffers[buffer].dtype != dtype))
                ++buffer;
            if (buffer == std::ssize(busy_until)) {
                stages.buffers.push_back({dtype});
                busy_until.emplace_back();
            }
            busy_until[buffer] = std::max(number, last_reader[func]);
            write.buffer = stages.buffer_of[func] = buffer;
        }
    }
}

}  // namespace

Stages::Stages(const Pipeline& pipeline, std::span<const Reach> bounds, std::span<const int> staged)
    : sweep_of(pipeline.funcs.size(), inlined), buffer_of(pipeline.funcs.size(), none) {
    Sweep loading;
    Sweep updating;
    Sweep storing;
    for (int number = 0; const Store& store : pipeline.stores) {
        storing.writes.push_back(
            {store.state == none ? store.value : Read{store.state}, none, number});
        if (store.state != none) {
            loading.writes.push_back({{store.state}, number});
            updating.writes.push_back({store.value, number});
            buffers.push_back({pipeline.funcs[store.state].term.dtype, true});
            sweep_of[store.state] = 0;
            buffer_of[store.state] = number;
            growth.include(bounds[store.state]);
        }
        ++number;
    }
    if (pipeline.is_time_loop()) sweeps.push_back(std::move(loading));

    // The first sweep that could read each func.
    std::vector<int> ready(pipeline.funcs.size(), static_cast<int>(sweeps.size()));
    for (int id = 0; id < std::ssize(ready); ++id) {
        for (const Read& read : pipeline.funcs[id].reads)
            ready[id] = std::max(ready[id], ready[read.func]);
        if (sweep_of[id] != inlined || !std::ranges::binary_search(staged, id)) continue;
        sweep_of[id] = ready[id]++;
        if (sweep_of[id] == std::ssize(sweeps)) sweeps.push_back({{}, bounds[id]});
        sweeps[sweep_of[id]].writes.push_back({{id}});
        sweeps[sweep_of[id]].reach.include(bounds[id]);
    }
    if (pipeline.is_time_loop()) sweeps.push_back(std::move(updating));
    sweeps.push_back(std::move(storing));
    share_buffers(pipeline, *this, follow_reads(pipeline, *this));
}

std::vector<std::vector<Offset>> offsets_needed(const Pipeline& pipeline, const Stages& stages,
                                                int sweep, std::span<const Offset> points,
                                                std::size_t limit) {
    std::vector<std::vector<Offset>> needed(pipeline.funcs.size());
    const auto need = [&](const Read& read, std::span<const Offset> offsets) {
        const Func& func = pipeline.funcs[read.func];
        for (const Offset& offset : offsets)
            needed[read.func].push_back(func.projected(offset + read.shift));
    };
    for (const Sweep::Write& write : stages.sweeps[sweep].writes) need(write.value, points);
    std::size_t count = 0;
    for (int id = static_cast<int>(needed.size()) - 1; id >= 0; --id) {
        std::vector<Offset>& offsets = needed[id];
        if (offsets.empty()) continue;
        std::ranges::sort(offsets);
        offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
        count += offsets.size();
        if (count > limit) return {};
        if (stages.is_buffered(id, sweep)) continue;
        const Func& func = pipeline.funcs[id];
        for (const Read& read : func.reads) {
            need(read, offsets);
            if (func.kind == Func::Kind::choose) break;
        }
    }
    return needed;
}

}  // namespace fusile::stencil
