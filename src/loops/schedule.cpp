#include "loops/schedule.hpp"

#include <algorithm>

#include "base/types/overloaded.hpp"
#include "loops/blocking.hpp"

namespace fusile::loops {
namespace {

// The most loop iterations inside one op. An emulated `fmod` is a long division, whose length is
// bounded by the range of the exponent.
std::int64_t iterations_in(const Term& term, const Target& target) {
    if (term.op == ir::Op::integer_power) return bit_width(term.dtype);
    const bool divides = term.op == ir::Op::quotient || term.op == ir::Op::fmod ||
                         term.op == ir::Op::floor_divide || term.op == ir::Op::remainder;
    if (target.features.remainders || !divides || !is_float(term.dtype)) return 0;
    return term.dtype == float64 ? 192 : 36;
}

}  // namespace

Dim LoopMapping::piece_length() const {
    if (style != Style::packs) return run;
    return tile_rows > 0 ? vector * threads * unroll / tile_rows : vector;
}

Dim LoopMapping::pieces_per_row() const {
    return style == Style::packs && alignment_offset ? split.inner / vector
                                                     : ceil_div(split.inner, piece_length());
}

Dim LoopMapping::units() const {
    if (style == Style::unrolled) return 1;
    if (tile_rows > 0) return ceil_div(split.outer, tile_rows) * pieces_per_row();
    return ceil_div(split.outer * pieces_per_row(),
                    style == Style::packs ? threads * unroll : interleaved_rows);
}

std::int64_t LoopMapping::slots() const {
    return style == Style::unrolled ? split.inner.value() : vector * unroll * interleaved_rows;
}

std::optional<Loop> loop_of(const Transform& transform) {
    return std::visit(
        [](const auto& x) -> std::optional<Loop> {
            if constexpr (requires { x.loop; }) return x.loop;
            return std::nullopt;
        },
        transform);
}

bool is_identity(const Transform& transform) {
    return std::visit(
        Overloaded{[](const Split& x) { return !x.parts.has_outer(); },
                   [](const Vectorise& x) { return x.along == parallel && x.width == 1; },
                   [](const Bind& x) { return x.threads == 1; },
                   [](const Unroll& x) { return x.factor == 1; },
                   [](const auto&) { return false; }},
        transform);
}

Schedule::Schedule(const Nest& nest, Processor processor) {
    const auto style =
        processor == Processor::cpu ? LoopMapping::Style::runs : LoopMapping::Style::packs;
    mappings_.reserve(nest.extents.size());
    for (const Dim& extent : nest.extents) mappings_.push_back({style, {1, extent, 1}});
}

void Schedule::apply(Transform transform) {
    LoopMapping& mapping = mappings_[loop_of(transform).value_or(parallel)];
    std::visit(Overloaded{
                   [&](const Split& x) { mapping.split = x.parts; },
                   [&](const Vectorise& x) {
                       mappings_[std::exchange(lanes_, x.along)].vector = 1;
                       mappings_[x.along].vector = x.width;
                   },
                   [&](const Bind& x) { mapping.threads = x.threads; },
                   [&](const Unroll& x) { mapping.unroll = x.factor; },
                   [&](const UnrollFully&) { mapping.style = LoopMapping::Style::unrolled; },
                   [&](const StripMine& x) { mapping.run = x.length; },
                   [&](const Tile& x) { mapping.tile_rows = x.rows; },
                   [&](const Interleave& x) { mapping.interleaved_rows = x.rows; },
                   [&](const PeelToAlign& x) { mapping.alignment_offset = x.start; },
                   [&](const PeelBorder& x) { mapping.interior = x; },
                   [&](const ExitEarly&) { mapping.exits_early = true; },
                   [&](const ShiftTail&) { mapping.shifts_tail = true; },
                   [&](const Segment& x) { mappings_[reduced].vector = x.length; },
                   [](const auto&) {},  // the lowering looks the others up
               },
               transform);

    const auto key = [](const Transform& x) { return std::pair(x.index(), loop_of(x)); };
    const auto place = std::ranges::lower_bound(transforms_, key(transform), {}, key);
    if (place != transforms_.end() && key(*place) == key(transform)) {
        *place = std::move(transform);
    } else {
        transforms_.insert(place, std::move(transform));
    }
}

PerLoop<LoopSplit> Schedule::loop_splits() const {
    PerLoop<LoopSplit> splits;
    splits.reserve(mappings_.size());
    for (const LoopMapping& mapping : mappings_) splits.push_back(mapping.split);
    return splits;
}

bool Schedule::is_flat() const {
    return lanes_ == parallel &&
           std::all_of(mappings_.begin() + reduced, mappings_.end(), [](const LoopMapping& x) {
               return x.style == LoopMapping::Style::unrolled;
           });
}

Dim Schedule::units_per_group() const { return has<Coarsen>() ? find<Coarsen>()->units : 1; }

Dim Schedule::units_per_chunk() const {
    return has<Factor>() ? find<Factor>()->units : mappings_[reduced].units();
}

Dim Schedule::chunks() const {
    return has<Factor>() ? ceil_div(mappings_[reduced].units(), units_per_chunk()) : 1;
}

Dim Schedule::groups() const {
    if (is_blocked(*this)) return blocked_groups(*this) * chunks();
    return ceil_div(mappings_[parallel].units(), units_per_group()) * chunks() *
           (has<Partition>() ? find<Partition>()->owners : 1);
}

SizedText Schedule::text() const {
    SizedText text;
    std::string separator;
    const auto add_those_of = [&](std::optional<Loop> loop) {
        std::string before = separator + (loop ? name_of(*loop) + ": " : "");
        for (const Transform& transform : transforms_) {
            if (loop_of(transform) != loop || is_identity(transform)) continue;
            text += {std::exchange(before, " ")};
            text += std::visit([](const auto& x) { return x.text(); }, transform);
            separator = "; ";
        }
    };
    for (int loop = 0; loop < std::ssize(mappings_); ++loop) {
        const LoopSplit& split = mappings_[loop].split;
        if (!always_equal(split.outer * split.inner, 1)) add_those_of(Loop{loop});
    }
    add_those_of(std::nullopt);
    return text;
}

Dim most_iterations(const Nest& nest, const Schedule& schedule, const Target& target) {
    if (!target.limits_loops()) return 0;
    std::int64_t slots = is_blocked(schedule) ? rows_in_a_block(schedule) : 1;
    for (const Loop loop : nest.loops()) slots *= schedule[loop].slots();
    std::int64_t in_a_step = 1;
    Dim steps = 1;
    for (const Term& term : nest.terms) {
        in_a_step += iterations_in(term, target) * slots;
        if (!term.opens_inner_loop()) continue;
        Dim units = 1;
        for (const Loop loop : nest.inner_loops()) {
            if (loop == term.loop || term.is_in(loop)) units *= schedule[loop].units();
        }
        steps += units;
    }
    if (is_blocked(schedule)) return blocked_iterations(nest, schedule) * in_a_step;
    const Dim passes = std::max(nest.passes(), 1) * schedule.units_per_group() +
                       (nest.has_column_reduction() ? 2 : 0);
    return passes * schedule.units_per_chunk() * steps * in_a_step;
}

}  // namespace fusile::loops
