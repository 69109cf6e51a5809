// Dependent launch: a kernel starts while earlier ones still run, and waits for them before its
// first access. So it is right whatever they read or write. Until then it only prefetches, into the
// cache that all the device shares, which no write can leave stale. That brings in weights while
// the memory would be idle.

#include <algorithm>
#include <utility>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/passes/passes.hpp"
#include "kernel/passes/rewrite.hpp"

namespace fusile::lower {
namespace {

using ir::Id;
using ir::Kind;
using lang::Expr;

constexpr int max_prefetches = 32;
// The most threads that a compute unit runs at once. Later groups start when there is nothing left
// to wait for.
constexpr int resident_threads = 2048;

class Overlapper final : public lang::Copier {
public:
    Overlapper(const ir::Kernel& kernel, const Target& target)
        : Copier(kernel),
          first_groups_(target.compute_units * (resident_threads / kernel.group_size)),
          origins_(kernel.instructions.size(), Origin::memory) {}

    void copy_block(std::span<const Id> block) override {
        if (!std::exchange(has_begun_, true)) {
            lang::when(lang::group_id(int32) < first_groups_, [&] { prefetch_for(block); });
            lang::emit({.kind = Kind::wait_for_launches});
        }
        Copier::copy_block(block);
    }

private:
    /// What a value follows from, at most. Each includes those before it.
    enum class Origin : std::uint8_t { thread, group, memory };

    // Goes through the first iteration of each loop, and copies what needs no memory.
    void prefetch_for(std::span<const Id> block) {
        for (const Id id : block) {
            if (prefetches_ == max_prefetches) return;
            const ir::Instruction& x = old()[id];
            Origin origin = x.kind == Kind::group_id ? Origin::group : Origin::thread;
            for (const Id operand : x.operands) origin = std::max(origin, origins_[operand]);
            if (origin == Origin::memory) continue;
            if (x.kind == Kind::load) {
                prefetch(id);
            } else if (x.kind == Kind::prefetch) {
                ++prefetches_;
                copy(id);
            } else if (x.kind == Kind::when) {
                lang::when(operand_of(id, 0), [&] { prefetch_for(x.body); });
            } else if (x.kind == Kind::loop) {
                origins_[id] = origins_[x.operands[0]];
                define(id, operand_of(id, 0));
                lang::when(operand_of(id, 0) < operand_of(id, 1), [&] { prefetch_for(x.body); });
            } else if (is_pure(old(), x)) {
                origins_[id] = origin;
                copy(id);
            }
        }
    }

    // What every group reads is small, and most likely has only just been written.
    void prefetch(Id id) {
        const ir::Instruction& load = old()[id];
        if (!is_pure(old(), load) || origins_[load.operands[ir::index_operand]] != Origin::group)
            return;
        ++prefetches_;
        lang::when(operand_of(id, ir::enabled_operand), [&] {
            lang::Array::of(load.immediate).prefetch(operand_of(id, ir::index_operand));
        });
    }

    int first_groups_;
    std::vector<Origin> origins_;
    int prefetches_ = 0;
    bool has_begun_ = false;
};

}  // namespace

ir::Kernel overlap_launch(const ir::Kernel& kernel, const Target& target) {
    // A grid with barriers starts only when all of it fits, and a function is not launched.
    if (contains(kernel, Kind::grid_barrier) || contains(kernel, Kind::result)) return kernel;
    return remove_dead_code(Overlapper(kernel, target).run());
}

}  // namespace fusile::lower
