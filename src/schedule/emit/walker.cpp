#include "schedule/emit/walker.hpp"

#include <algorithm>
#include <bit>

#include "kernel/dsl/control.hpp"

namespace fusile::schedule {

using lang::Expr;
using Style = Walk::Style;

// The invocations that are side by side in a row of a transposed tile.
constexpr int tile_neighbours = 8;

Walker::Walker(const Walk& walk, Expr member, Arguments& arguments)
    : walk_(walk),
      member_(member),
      zero_(arguments.literal(0)),
      inner_extent_(zero_),
      piece_length_(zero_),
      count_(zero_),
      first_unit_(zero_) {
    if (walk.style == Style::unrolled) return;
    const bool in_packs = walk.style == Style::packs;
    const Dim pieces = walk.pieces_per_row();
    inner_extent_ = arguments.size(walk.cut.inner);
    piece_length_ =
        in_packs ? arguments.literal(walk.piece_length().value()) : arguments.size(walk.run);
    if (in_packs || walk.tile_rows > 0 || walk.strands > 1)
        count_ = arguments.size(walk.cut.outer * (walk.tile_rows > 0 ? 1 : pieces));
    if (walk.cut.has_outer() && (in_packs || !known_equal(pieces, 1)))
        fastest_ = arguments.divisor(pieces);
    if (!known_equal(walk.units(), 1)) end_unit_ = arguments.size(walk.units());
}

void Walker::restrict_to(Expr unit) {
    first_unit_ = unit;
    end_unit_.reset();
}

void Walker::restrict_to(Expr first, Expr end) {
    first_unit_ = first;
    end_unit_ = minimum(end, end_unit_.value_or(end));
}

Walker::Place Walker::locate(Expr piece) const {
    if (!walk_.cut.has_outer()) return {zero_, piece * piece_length_};
    if (!fastest_) return {piece, zero_};
    return {fastest_->quotient(piece), fastest_->remainder(piece) * piece_length_};
}

Slot Walker::following(const Slot& slot) const {
    return {slot.outer, minimum(slot.inner + walk_.members, inner_extent_ - 1), slot.outer_valid,
            slot.valid};
}

Expr Walker::head(Expr outer) const {
    return -phase_(outer) & ((walk_.style == Style::packs ? walk_.vector : walk_.members) - 1);
}

Expr Walker::aligned_place(const Slot& slot) const {
    if (!walk_.phase) return slot.inner;
    return slot.inner - head(slot.outer) +
           (walk_.style == Style::packs ? walk_.vector : walk_.members);
}

Expr Walker::whole_packs() const {
    return (inner_extent_ - head(zero_)) >> std::countr_zero<unsigned>(walk_.vector);
}

// The first few members take the elements before the packs, and the next those after them.
Slot Walker::peeled_slot() const {
    const Expr inner =
        select(member_ < head(zero_), member_, member_ + whole_packs() * walk_.vector);
    const Expr valid = inner < inner_extent_ && first_unit_ == 0;
    return {zero_, inner, valid, valid};
}

Walker::Pack Walker::pack_numbered(Expr number) const {
    if (walk_.phase) return {{zero_, head(zero_) + number * walk_.vector}, number < whole_packs()};
    return {locate(number), number < count_};
}

// Neighbouring invocations take a few packs of each of a few rows, so that together they read whole
// memory transactions both along the rows and down the columns.
Walker::Pack Walker::pack_of_tile(Expr unit, int copy) const {
    const int rows = walk_.tile_rows;
    const int across = walk_.members / rows;
    const int side_by_side = rows == 1 ? across : std::min(across, tile_neighbours);
    const Place corner = locate(unit);
    const Expr row = corner.outer * rows + member_ / side_by_side % rows;
    const Expr pack =
        member_ / (side_by_side * rows) * side_by_side + member_ % side_by_side + copy * across;
    const Expr inner = corner.inner + pack * walk_.vector;
    return {{row, inner},
            rows == 1 ? inner < inner_extent_ : row < count_ && inner < inner_extent_};
}

Step Walker::step_of(const std::vector<Pack>& packs) const {
    Step step{{}, walk_.vector, !walk_.phase && !known_multiple(walk_.cut.inner, walk_.vector)};
    for (const auto& [place, exists] : packs) {
        for (int element = 0; element < walk_.vector; ++element) {
            const Expr inner = place.inner + element;
            const bool may_overhang = step.is_ragged && element > 0;
            step.slots.push_back({place.outer, inner, exists,
                                  may_overhang ? exists && inner < inner_extent_ : exists});
        }
    }
    return step;
}

Step Walker::packs_from(Expr first, bool is_first_there) const {
    std::vector<Pack> packs;
    for (int copy = 0; copy < walk_.unroll; ++copy)
        packs.push_back(pack_numbered(first + copy * walk_.members));
    if (is_first_there) packs.front().exists = true;
    return step_of(packs);
}

Step Walker::packs_of(Expr unit) const {
    if (walk_.tile_rows == 0)
        return packs_from(unit * (walk_.members * walk_.unroll) + member_,
                          walk_.members == 1 && !walk_.phase);
    std::vector<Pack> packs;
    for (int copy = 0; copy < walk_.unroll; ++copy) packs.push_back(pack_of_tile(unit, copy));
    return step_of(packs);
}

Step Walker::only_step() const {
    Step step;
    if (walk_.style == Style::packs) {
        step = packs_of(zero_);
        if (walk_.phase) step.slots.push_back(peeled_slot());
        return step;
    }
    for (std::int64_t position = 0; position < walk_.cut.inner.value(); ++position) {
        step.slots.push_back({zero_, zero_ + position, true, true});
    }
    return step;
}

// The last strands may run out. They then repeat the last position, so that no load needs a mask.
Step Walker::strands_of(Expr unit) const {
    const Expr length = (count_ + (walk_.strands - 1)) / walk_.strands;
    Step step;
    for (int strand = 0; strand < walk_.strands; ++strand) {
        const Expr position = unit + length * strand;
        const Place place = locate(minimum(position, count_ - 1));
        step.slots.push_back({place.outer, place.inner, true, true, position < count_});
    }
    return step;
}

void Walker::walk_run(const Place& place, const Body& body) const {
    if (known_equal(walk_.run, 1)) return body({{{place.outer, place.inner, true, true}}});

    const Expr end = minimum(place.inner + piece_length_, inner_extent_);
    const Expr begin = walk_.phase ? minimum(place.inner + head(place.outer), end) : place.inner;
    const int stride = walk_.members * walk_.unroll;
    const Expr whole_end = end - ((end - begin) & (stride - 1));
    if (!known_at_most(walk_.cut.inner, stride - 1)) {
        lang::loop(begin, whole_end, stride, [&](Expr start) {
            Step step{.slots = {}, .first = start};
            for (int copy = 0; copy < walk_.unroll; ++copy) {
                step.slots.push_back(
                    {place.outer, start + member_ + copy * walk_.members, true, true});
            }
            body(step);
        });
    }
    if (!walk_.phase && known_multiple(walk_.cut.inner, stride)) return;
    // The head goes through the tail's code, in one more step before it.
    lang::loop(walk_.phase ? whole_end - walk_.members : whole_end, end, walk_.members,
               [&](Expr counter) {
                   const Expr is_head = walk_.phase ? counter < whole_end : Expr(false);
                   const Expr start = select(is_head, place.inner, counter);
                   const Expr stop = select(is_head, begin, end);
                   const Expr inner = start + member_;
                   body({.slots = {{place.outer, inner, true,
                                    walk_.members > 1 ? inner < stop : Expr(true)}},
                         .first = start,
                         .end = stop});
               });
}

void Walker::walk_exactly(Expr end_unit, const Body& body) const {
    const int stride = walk_.members * walk_.unroll;
    const Expr end = minimum(end_unit * stride, walk_.phase ? whole_packs() : count_);
    lang::loop(first_unit_ * stride + member_, end, stride,
               [&](Expr first) { body(packs_from(first, true)); });
}

Expr Walker::place_in_tile(const Slot& slot) const {
    const Place corner = locate(first_unit_);
    return (slot.outer - corner.outer * walk_.tile_rows) * (walk_.run.value() + walk_.members) +
           (slot.inner - corner.inner);
}

Slot Walker::further_down(const Slot& slot) const {
    constexpr int rows = 8;
    return {minimum(slot.outer + rows, count_ - 1), slot.inner, slot.outer_valid, slot.valid};
}

void Walker::for_each_square(const std::function<void(const Step&, const Step&)>& body) const {
    const Place corner = locate(first_unit_);
    const Expr top = corner.outer * walk_.tile_rows;
    const Expr end = minimum(corner.inner + piece_length_, inner_extent_);
    lang::loop(corner.inner, end, walk_.members, [&](Expr start) {
        lang::loop(top, minimum(top + walk_.tile_rows, count_), walk_.members, [&](Expr row) {
            Step columns;
            Step rows;
            for (int i = 0; i < walk_.members; ++i) {
                columns.slots.push_back(
                    {row, minimum(start + i, end - 1), true, row + member_ < count_});
                rows.slots.push_back({row + i, start + member_, true, true});
            }
            body(columns, rows);
        });
    });
}

void Walker::run(const Body& body, const std::function<void()>& after_run) const {
    if (walk_.style == Style::unrolled) return body(only_step());
    const auto take = [&](Expr unit) {
        if (walk_.style == Style::packs) return body(packs_of(unit));
        if (walk_.strands > 1) return body(strands_of(unit));
        const Place place = locate(unit);
        if (walk_.tile_rows > 0) {
            const Expr top = place.outer * walk_.tile_rows;
            return lang::loop(top, minimum(top + walk_.tile_rows, count_), 1, [&](Expr row) {
                walk_run({row, place.inner}, body);
            });
        }
        walk_run(place, body);
        if (after_run && has_several_runs()) after_run();
    };
    if (end_unit_ && walk_.is_exact) {
        walk_exactly(*end_unit_, body);
    } else if (end_unit_) {
        lang::loop(first_unit_, *end_unit_, 1, take);
    } else {
        take(first_unit_);
    }
    if (walk_.style == Style::packs && walk_.phase) body({{peeled_slot()}});
}

}  // namespace fusile::schedule
