// Loop fission at barriers, for CPUs. The control flow around a barrier is uniform, since every
// invocation takes the same path through it, so it runs just once. Each region between barriers
// becomes a loop over the subgroups. A value that one region passes to another is saved in an array
// with an element for each invocation.

#include <algorithm>
#include <map>
#include <set>

#include "base/types/shape.hpp"
#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::lower {
namespace {

using ir::Id;
using ir::Kind;
using lang::Expr;

class BarrierSplitter final : public lang::Copier {
public:
    BarrierSplitter(const ir::Kernel& kernel, int lanes)
        : Copier(kernel),
          lanes_(lanes),
          invocations_(round_up(kernel.group_size, lanes)),
          has_barriers_(contains(kernel, Kind::barrier)),
          facts_(kernel.instructions.size()) {
        find_barriers(kernel.body);
        find_regions(kernel.body);
    }

    ir::Kernel split() {
        return lang::trace_kernel(old().name, lanes_, [&] {
            ir::Kernel& fresh = lang::builder().kernel();
            fresh.arguments = old().arguments;
            for (ir::Array array : old().arrays) {
                if (array.space == ir::Space::local)
                    array = {array.dtype, ir::Space::shared, array.length * local_stride()};
                fresh.arrays.push_back(array);
            }
            copy_uniform_block(old().body);
        });
    }

private:
    /// How a value reaches a later region.
    enum class Passing : std::uint8_t {
        uniform,     // it is the same for the whole group, and is computed outside the loops
        recomputed,  // it is an index, whose stride across the lanes would be lost in memory
        saved,
    };

    struct Facts {
        bool has_barrier = false;
        int region = -1;  // stays -1 for an instruction that is nested inside a region
        Passing passing = Passing::saved;
        bool is_wanted_later = false;
    };

    bool find_barriers(const ir::Block& block) {
        bool found = false;
        for (const Id id : block) {
            const bool in_body = find_barriers(old()[id].body);
            const bool in_otherwise = find_barriers(old()[id].otherwise);
            found |= facts_[id].has_barrier =
                old()[id].kind == Kind::barrier || in_body || in_otherwise;
        }
        return found;
    }

    Passing passing_of(const ir::Instruction& x) const {
        if (x.kind == Kind::local_id) return Passing::recomputed;
        if (x.kind < Kind::apply) return Passing::uniform;
        if (x.kind != Kind::apply) return Passing::saved;
        Passing passing = Passing::uniform;
        for (const Id operand : x.operands) passing = std::max(passing, facts_[operand].passing);
        return passing == Passing::recomputed && is_float(x.dtype) ? Passing::saved : passing;
    }

    template <class Visit>
    void for_each_use(const ir::Block& block, Visit visit) const {
        for_each_instruction(old(), block, [&](Id user) {
            for (const Id operand : old()[user].operands) visit(user, operand);
        });
    }

    void find_regions(const ir::Block& block) {
        ++regions_;
        for (const Id id : block) {
            facts_[id].region = regions_;
            if (facts_[id].has_barrier) {
                facts_[id].passing = Passing::uniform;
                for (const Id operand : old()[id].operands) facts_[operand].is_wanted_later = true;
                find_regions(old()[id].body);
                find_regions(old()[id].otherwise);
                continue;
            }
            facts_[id].passing = passing_of(old()[id]);
            for_each_use({id}, [&](Id /*user*/, Id operand) {
                Facts& used = facts_[operand];
                used.is_wanted_later |=
                    used.passing == Passing::saved && is_from_before(operand, regions_);
            });
        }
        ++regions_;
    }

    bool is_from_before(Id id, int region) const {
        return facts_[id].region >= 0 && facts_[id].region != region;
    }

    void copy_uniform_block(const ir::Block& block) {
        ir::Block region;
        for (const Id id : block) {
            if (facts_[id].has_barrier) {
                copy_region(std::exchange(region, {}));
                copy_uniform_control(id);
            } else if (facts_[id].passing == Passing::uniform) {
                visit(id);
            } else {
                region.push_back(id);
            }
        }
        copy_region(region);
    }

    void copy_uniform_control(Id id) {
        const ir::Instruction& x = old()[id];
        const auto uniform_operand = [&](int place) {
            const Id operand = x.operands[place];
            if (facts_[operand].passing == Passing::uniform) return value_of(operand);
            const Expr first = saved(operand).load(0);
            lang::barrier();
            return first;
        };
        if (x.kind == Kind::when) {
            lang::when(
                uniform_operand(0), [&] { copy_uniform_block(x.body); },
                [&] { copy_uniform_block(x.otherwise); });
        } else if (x.kind == Kind::loop) {
            const std::array bounds = {uniform_operand(0), uniform_operand(1), uniform_operand(2)};
            lang::loop(bounds[0], bounds[1], bounds[2], [&](Expr counter) {
                define(id, counter);
                copy_uniform_block(x.body);
            });
        } else if (x.kind == Kind::repeat) {
            const lang::Variable running(uniform_operand(0));
            lang::repeat(running, [&] {
                copy_uniform_block(x.body);
                running.set(uniform_operand(0));
            });
        }
    }

    void copy_region(const ir::Block& region) {
        if (region.empty()) return;
        lang::loop(lang::constant(0, int32), invocations_, lanes_, [&](Expr first) {
            first_ = first;
            lane_ = lang::local_id(int32);
            const bool is_ragged = invocations_ != old().group_size;
            lang::when(is_ragged ? first_ + lane_ < old().group_size : Expr(true),
                       [&] { copy_for_subgroup(region); });
        });
        lang::barrier();  // it costs a CPU nothing, and tells `check` that the lanes are in step
    }

    void copy_for_subgroup(const ir::Block& region) {
        const int number = facts_[region.front()].region;
        std::set<Id> restored;
        std::set<Id> changed(region.begin(), region.end());
        for_each_use(region, [&](Id user, Id operand) {
            if (is_from_before(operand, number)) restore(operand, restored);
            if (old()[user].kind == Kind::assign && operand == old()[user].operands[0])
                changed.insert(operand);
        });
        copy_block(region);
        for (const Id id : changed) {
            if (!facts_[id].is_wanted_later) continue;
            const Expr value = value_of(id);
            saved(id).store(first_ + lane_, old()[id].kind == Kind::variable
                                                ? lang::Variable::of(value.id()).get()
                                                : value);
        }
    }

    void restore(Id id, std::set<Id>& restored) {
        if (facts_[id].passing == Passing::uniform || !restored.insert(id).second) return;
        if (facts_[id].passing == Passing::recomputed) {
            for (const Id operand : old()[id].operands) restore(operand, restored);
            return visit(id);
        }
        const Expr value = saved(id).load(first_ + lane_);
        define(id, old()[id].kind == Kind::variable ? Expr::of(lang::Variable(value).id()) : value);
    }

    const lang::Array& saved(Id id) {
        if (!saved_.contains(id))
            saved_.emplace(id, lang::shared_array(old()[id].dtype, invocations_));
        return saved_.at(id);
    }

    // Without barriers, each subgroup is done with its local arrays before the next starts.
    std::int64_t local_stride() const { return has_barriers_ ? invocations_ : lanes_; }

    void copy(Id id) override {
        const ir::Instruction& x = old()[id];
        if (x.kind == Kind::local_id) return define(id, first_ + lane_);
        if (const auto coordinate = as_coordinate(x)) return define(id, *coordinate);
        if (!is_access(x.kind) || old().arrays[x.immediate].space != ir::Space::local)
            return Copier::copy(id);
        ir::Instruction access = with_new_operands(id);
        const Expr line = cast(operand_of(id, ir::index_operand), int32) * local_stride();
        access.operands[ir::index_operand] = ((has_barriers_ ? line + first_ : line) + lane_).id();
        define(id, lang::emit(std::move(access)));
    }

    // Simplifies the division of a local id into a row and a column. If the rows are whole
    // subgroups, all the lanes are in one row and at consecutive columns.
    std::optional<Expr> as_coordinate(const ir::Instruction& x) const {
        if (x.kind != Kind::apply || (x.op != ir::Op::quotient && x.op != ir::Op::fmod) ||
            old()[x.operands[0]].kind != Kind::local_id ||
            old()[x.operands[1]].kind != Kind::constant)
            return {};
        const std::int64_t row = old()[x.operands[1]].constant().as_int64();
        if (row <= 0 || row % lanes_ != 0) return {};
        return x.op == ir::Op::quotient ? first_ / row
               : row == lanes_          ? lane_
                                        : first_ % row + lane_;
    }

    int lanes_;
    std::int64_t invocations_;  // of the group, rounded up to whole subgroups
    bool has_barriers_;
    std::vector<Facts> facts_;
    int regions_ = 0;
    std::map<Id, lang::Array> saved_;
    Expr first_ = 0;  // the first invocation of the current subgroup
    Expr lane_ = 0;
};

}  // namespace

ir::Kernel split_at_barriers(const ir::Kernel& kernel, int lanes) {
    return BarrierSplitter(kernel, lanes).split();
}

}  // namespace fusile::lower
