#include "backends/cpu/interleaving.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace fusile::cpu {
namespace {

// An index as a value plus a constant. The passes have moved every constant to the outermost sum.
std::pair<ir::Id, std::int64_t> split_constant(const ir::Kernel& kernel, ir::Id index) {
    const ir::Instruction& sum = kernel[index];
    if (sum.kind != ir::Kind::apply || sum.op != ir::Op::add ||
        kernel[sum.operands[1]].kind != ir::Kind::constant)
        return {index, 0};
    return {sum.operands[0], kernel[sum.operands[1]].constant().as_int64()};
}

}  // namespace

Interleaving::Interleaving(const ir::Kernel& kernel) { find_families(kernel, kernel.body); }

void Interleaving::find_families(const ir::Kernel& kernel, const ir::Block& block) {
    using Key = std::tuple<std::uint64_t, ir::Id, ir::Id>;  // array, index and guard
    std::map<Key, std::size_t> of_loads;
    std::map<Key, std::size_t> of_stores;
    for (const ir::Id id : block) {
        const ir::Instruction& x = kernel[id];
        find_families(kernel, x.body);
        find_families(kernel, x.otherwise);
        if (ir::owns_blocks(x.kind) || x.kind == ir::Kind::barrier) of_stores.clear();
        if (!ir::is_access(x.kind)) continue;

        const auto [base, offset] = split_constant(kernel, x.operands[ir::index_operand]);
        const Key key{x.immediate, base, x.operands[ir::enabled_operand]};
        const bool is_store = x.kind == ir::Kind::store && x.width == 1;
        // A store cannot be delayed past another access that may be of the same element.
        const std::int64_t place = offset;
        std::erase_if(of_stores, [&](const auto& open) {
            return std::get<0>(open.first) == x.immediate &&
                   (!is_store || open.first != key || families_[open.second].contains(place));
        });
        if (!is_store && !(ir::is_pure(kernel, x) && x.width == 1)) continue;
        const auto [open, is_new] =
            (is_store ? of_stores : of_loads).try_emplace(key, families_.size());
        if (is_new) families_.emplace_back();
        families_[open->second].emplace(offset, id);
        family_of_.emplace(id, open->second);
    }
}

std::vector<ir::Id> Interleaving::group_of(ir::Id access, int count) const {
    const auto family = family_of_.find(access);
    if (count == 0 || family == family_of_.end()) return {};
    std::vector<ir::Id> group;
    std::int64_t next = 0;
    for (const auto& [offset, id] : families_[family->second]) {
        if (offset != next || std::ssize(group) == count) group.clear();
        group.push_back(id);
        next = offset + 1;
        if (std::ssize(group) == count && std::ranges::count(group, access) != 0) return group;
    }
    return {};
}

}  // namespace fusile::cpu
