// Superword-level parallelism (SLP). A kernel of one invocation and no branches, such as a chain of
// small matrices with no batch, would leave all but one of a CPU's lanes idle. So neighbouring
// stores become one vector, and the search goes back from them: values that one op computes share a
// vector, and a constant shuffle brings each operand to the lane that needs it.

#include <algorithm>
#include <bit>
#include <map>
#include <optional>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/passes/passes.hpp"

namespace fusile::lower {
namespace {

using ir::Id;
using ir::Kind;
using lang::Expr;

constexpr int min_superword_lanes = 4;
// A lane's number takes this many bits of a table, which is one word.
constexpr int bits_of_a_lane = 4;
constexpr int max_superword_lanes = 1 << bits_of_a_lane;
// The search is recursive.
constexpr std::size_t max_superword_instructions = 4096;

/// Values by their array and their index.
using ArrayValues = std::map<std::uint64_t, std::map<std::int64_t, Id>>;

std::int64_t constant_index(const ir::Kernel& kernel, const ir::Instruction& access) {
    return kernel[access.operands[ir::index_operand]].constant().as_int64();
}

bool is_straight_line(const ir::Kernel& kernel) {
    return std::ranges::all_of(kernel.instructions, [&](const ir::Instruction& x) {
        if (x.width != 1) return false;
        if (x.kind != Kind::load && x.kind != Kind::store)
            return x.kind == Kind::constant || x.kind == Kind::argument || x.kind == Kind::apply;
        const ir::Array& array = kernel.arrays[x.immediate];
        const ir::Instruction& enabled = kernel[x.operands[ir::enabled_operand]];
        return array.space == (x.kind == Kind::load ? ir::Space::input : ir::Space::output) &&
               !array.streaming && kernel[x.operands[ir::index_operand]].kind == Kind::constant &&
               enabled.kind == Kind::constant && enabled.immediate != 0;
    });
}

class SuperwordVectoriser {
public:
    SuperwordVectoriser(const ir::Kernel& old, int lanes)
        : old_(old),
          lanes_(lanes),
          lane_(lang::local_id(int64)),
          packs_(old.instructions.size()),
          scalars_(old.instructions.size()),
          homes_(old.instructions.size()) {
        lang::builder().kernel().arguments = old.arguments;
        for (const ir::Array& array : old.arrays) arrays_.emplace_back(array);
        for (const Id id : old.body) {
            if (old[id].kind == Kind::load)
                loads_[old[id].immediate].emplace(constant_index(old, old[id]), id);
        }
    }

    /// Returns how many instructions it took.
    int write(const ArrayValues& stores) {
        std::vector<Run> runs;
        for (const auto& [array, values] : stores) {
            for (const auto& [index, value] : values) {
                if (runs.empty() || !runs.back().continues_at(array, index, lanes_))
                    runs.push_back({array, index});
                runs.back().values.push_back(value);
            }
        }
        // The longest come first, since the others can then pick from their vectors.
        std::ranges::stable_sort(runs, std::greater(),
                                 [](const Run& x) { return x.values.size(); });
        for (const Run& run : runs) find_packs(filled(run.values));
        for (const auto& [array, first, values] : runs) {
            arrays_[array].store(first + lane_, vector_of(filled(values)),
                                 first_lanes(std::ssize(values)));
            ++cost_;
        }
        return cost_;
    }

private:
    /// A value of the old kernel for each lane.
    using Pack = std::vector<Id>;

    struct Run {
        std::uint64_t array;
        std::int64_t first;
        Pack values = {};

        bool continues_at(std::uint64_t other_array, std::int64_t index, int lanes) const {
            return other_array == array && index == first + std::ssize(values) &&
                   std::ssize(values) < lanes;
        }
    };

    /// A lane that holds a value.
    struct Home {
        Expr vector;
        int lane;
    };

    Expr first_lanes(std::int64_t count) const { return count < lanes_ ? lane_ < count : true; }

    Expr by_lane(int bits, const std::function<int(int)>& entry) const {
        std::uint64_t table = 0;
        for (int lane = 0; lane < lanes_; ++lane)
            table |= static_cast<std::uint64_t>(entry(lane)) << (bits * lane);
        return cast(lang::constant({uint64, table}) >> cast(lane_ * bits, uint64), int32) &
               ((1 << bits) - 1);
    }

    Pack filled(Pack pack) const {
        pack.resize(lanes_, pack.back());
        return pack;
    }

    bool is_uniform(const Pack& pack) const { return std::ranges::count(pack, pack[0]) == lanes_; }

    bool are_alike(Id a, Id b) const {
        const auto dtype_of = [&](Id id) { return old_[id].dtype; };
        return old_[b].kind == Kind::apply && old_[a].op == old_[b].op &&
               old_[a].dtype == old_[b].dtype &&
               std::ranges::equal(old_[a].operands, old_[b].operands, {}, dtype_of, dtype_of);
    }

    std::vector<Pack> operands_of(const Pack& pack) const {
        std::vector<Pack> operands(old_[pack[0]].operands.size());
        for (std::size_t i = 0; i < operands.size(); ++i) {
            for (const Id id : pack) operands[i].push_back(old_[id].operands[i]);
        }
        return operands;
    }

    // Puts each value that has no pack yet in one with its like, in the lane where it is wanted.
    void find_packs(const Pack& wanted) {
        for (const Id id : wanted) {
            if (old_[id].kind != Kind::apply || !packs_[id].empty()) continue;
            Pack pack = wanted;
            std::ranges::replace_if(
                pack, [&](Id other) { return !packs_[other].empty() || !are_alike(id, other); },
                id);
            if (is_uniform(pack)) continue;
            for (const Id member : pack) packs_[member] = pack;
            // The oldest operand comes first. A newer one may use parts of it, and would split it.
            std::vector<Pack> operands = operands_of(pack);
            std::ranges::stable_sort(operands, {},
                                     [](const Pack& x) { return std::ranges::max(x); });
            for (const Pack& operand : operands) find_packs(operand);
        }
    }

    // A pack is taken apart before its operands are computed. If they need one of its members, that
    // is then a scalar.
    void compute_pack_of(Id id) {
        const Pack pack = packs_[id];
        if (pack.empty()) return;
        for (const Id member : pack) packs_[member].clear();
        std::vector<Expr> operands;
        for (const Pack& operand : operands_of(pack)) operands.push_back(vector_of(operand));
        const Expr vector = lang::apply_op(old_[id].op, operands, old_[id].dtype);
        ++cost_;
        for (int lane = lanes_ - 1; lane >= 0; --lane) homes_[pack[lane]] = {vector, lane};
        vectors_.emplace(pack, vector);
    }

    Expr scalar_of(Id id) {
        const ir::Instruction& x = old_[id];
        if (x.kind == Kind::constant) return lang::constant(x.constant());
        compute_pack_of(id);
        if (scalars_[id]) return *scalars_[id];
        ++cost_;
        if (x.kind == Kind::argument) return scalars_[id].emplace(lang::emit(x));
        if (x.kind == Kind::load)
            return scalars_[id].emplace(
                arrays_[x.immediate].load(lang::constant(constant_index(old_, x), int64)));
        if (const std::optional<Home>& home = homes_[id])
            return scalars_[id].emplace(
                lang::broadcast_first(lang::shuffle(home->vector, home->lane)));
        std::vector<Expr> operands;
        for (const Id operand : x.operands) operands.push_back(scalar_of(operand));
        return scalars_[id].emplace(lang::apply_op(x.op, operands, x.dtype));
    }

    // The vector reaches no further than the old kernel's loads do.
    void load_around(Id id) {
        const std::map<std::int64_t, Id>& loads = loads_.at(old_[id].immediate);
        const std::int64_t index = constant_index(old_, old_[id]);
        const std::int64_t first = index - (index - loads.begin()->first) % lanes_;
        const Expr vector = arrays_[old_[id].immediate].load(
            first + lane_, first_lanes(loads.rbegin()->first + 1 - first));
        ++cost_;
        for (auto load = loads.lower_bound(first); load != loads.lower_bound(first + lanes_);
             ++load)
            homes_[load->second] = {vector, static_cast<int>(load->first - first)};
        homes_[id] = {vector, static_cast<int>(index - first)};
    }

    Expr vector_of(const Pack& pack) {
        if (is_uniform(pack)) return scalar_of(pack[0]);
        for (const Id id : pack) {
            if (old_[id].kind == Kind::load && !homes_[id]) load_around(id);
            compute_pack_of(id);
        }
        if (!vectors_.contains(pack)) vectors_.emplace(pack, gathered(pack));
        return vectors_.at(pack);
    }

    // Shuffles each vector that has some of the values, and blends the results.
    Expr gathered(const Pack& pack) {
        std::vector<Home> homes;
        for (const Id id : pack)
            homes.push_back(homes_[id] ? *homes_[id]
                                       : Home{scalar_of(id), static_cast<int>(homes.size())});
        std::map<Id, Expr> sources;
        for (const Home& home : homes) sources.emplace(home.vector.id(), home.vector);
        std::optional<Expr> blend;
        for (const auto& source : sources) {
            const auto is_here = [&](int lane) { return homes[lane].vector.id() == source.first; };
            const Expr moved = lang::shuffle(source.second, by_lane(bits_of_a_lane, [&](int lane) {
                                                 return is_here(lane) ? homes[lane].lane : lane;
                                             }));
            cost_ += blend ? 2 : 1;
            blend = blend ? select(by_lane(1, is_here) != 0, moved, *blend) : moved;
        }
        return blend.value();
    }

    const ir::Kernel& old_;
    int lanes_;
    Expr lane_;
    std::vector<lang::Array> arrays_;
    ArrayValues loads_;
    // By old instruction.
    std::vector<Pack> packs_;  // that is yet to compute it
    std::vector<std::optional<Expr>> scalars_;
    std::vector<std::optional<Home>> homes_;
    std::map<Pack, Expr> vectors_;
    int cost_ = 0;
};

}  // namespace

ir::Kernel vectorise_superwords(ir::Kernel kernel, const Target& target) {
    if (target.processor != Processor::cpu || kernel.group_size != 1 ||
        kernel.instructions.size() > max_superword_instructions || !is_straight_line(kernel))
        return kernel;
    ArrayValues stores;
    std::size_t lanes = 0;
    int scalar_cost = 0;
    for (const Id id : kernel.body) {
        const ir::Instruction& x = kernel[id];
        scalar_cost += x.kind != Kind::constant ? 1 : 0;
        if (x.kind != Kind::store) continue;
        stores[x.immediate][constant_index(kernel, x)] = x.operands[ir::value_operand];
        const std::size_t in_a_register =
            target.subgroup_size * itemsize(float32) / itemsize(x.dtype);
        lanes = std::max(lanes, std::min(std::bit_ceil(stores[x.immediate].size()), in_a_register));
    }
    lanes = std::min<std::size_t>(lanes, std::min(target.subgroup_size, max_superword_lanes));
    if (lanes < min_superword_lanes) return kernel;

    int cost = 0;
    ir::Kernel vectorised = lang::trace_kernel(kernel.name, static_cast<int>(lanes), [&] {
        cost = SuperwordVectoriser(kernel, static_cast<int>(lanes)).write(stores);
    });
    // Shuffles are slower than arithmetic, so a small gain is none.
    return 3 * cost < 2 * scalar_cost ? vectorised : kernel;
}

}  // namespace fusile::lower
