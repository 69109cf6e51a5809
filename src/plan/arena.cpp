#include "plan/arena.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace fusile::runtime {
namespace {

template <class Key>
std::vector<int> tenants_by(std::size_t count, const Key& key) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, key);
    return order;
}

// Greedy by size: the largest first, each in the lowest gap that it fits for all its life.
std::vector<std::int64_t> example_offsets(std::span<const Tenant> tenants) {
    struct Placed {
        std::int64_t begin;
        std::int64_t end;
        Lifetime lifetime;
    };
    std::vector<Placed> placed;  // the lowest first
    std::vector<std::int64_t> offsets(tenants.size());
    for (const int tenant :
         tenants_by(tenants.size(), [&](int i) { return -example_of(tenants[i].bytes); })) {
        const std::int64_t bytes = example_of(tenants[tenant].bytes);
        const Lifetime lifetime = tenants[tenant].lifetime;
        std::int64_t& offset = offsets[tenant];
        for (const Placed& other : placed) {
            if (offset + bytes <= other.begin) break;
            if (other.lifetime.overlaps(lifetime)) offset = std::max(offset, other.end);
        }
        placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                      {offset, offset + bytes, lifetime});
    }
    return offsets;
}

// For each tenant, those that lie next below it when one of the two arrives. Any two that are
// needed at the same time are joined by a chain of these.
std::vector<std::vector<int>> neighbours_below(std::span<const Tenant> tenants,
                                               std::span<const std::int64_t> offsets) {
    std::vector<std::vector<int>> below(tenants.size());
    std::map<std::int64_t, int> live;          // by offset
    std::multimap<int, std::int64_t> leaving;  // offsets, by their last steps
    for (const int tenant :
         tenants_by(tenants.size(), [&](int i) { return tenants[i].lifetime.first; })) {
        const auto [first, last] = tenants[tenant].lifetime;
        while (!leaving.empty() && leaving.begin()->first < first)
            live.erase(leaving.extract(leaving.begin()).mapped());
        const auto entry = live.emplace(offsets[tenant], tenant).first;
        leaving.emplace(last, offsets[tenant]);
        if (entry != live.begin()) below[tenant].push_back(std::prev(entry)->second);
        if (std::next(entry) != live.end()) below[std::next(entry)->second].push_back(tenant);
    }
    return below;
}

// From a set, so that a model's layers ask for the same instructions and share them.
int greatest(const std::set<int>& registers, sizes::SizeProgram& sizes) {
    if (registers.empty()) return sizes.add(0);
    return std::accumulate(std::next(registers.begin()), registers.end(), *registers.begin(),
                           [&](int a, int b) { return sizes.emit(sizes::Op::max, a, b); });
}

}  // namespace

ArenaLayout lay_out_arena(std::span<const Tenant> tenants, sizes::SizeProgram& sizes) {
    const std::vector<std::int64_t> offsets = example_offsets(tenants);
    const std::vector<std::vector<int>> below = neighbours_below(tenants, offsets);
    ArenaLayout layout{std::vector<int>(tenants.size())};
    std::vector<int> ends(tenants.size());
    for (const int tenant : tenants_by(tenants.size(), [&](int i) { return offsets[i]; })) {
        std::set<int> floors;
        for (const int other : below[tenant]) floors.insert(ends[other]);
        layout.offsets[tenant] = greatest(floors, sizes);
        const int bytes = sizes.add(tenants[tenant].bytes);
        ends[tenant] =
            floors.empty() ? bytes : sizes.emit(sizes::Op::add, layout.offsets[tenant], bytes);
    }
    layout.bytes = greatest({ends.begin(), ends.end()}, sizes);
    return layout;
}

}  // namespace fusile::runtime
