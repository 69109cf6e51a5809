#include "loops/lower/loop_emitter.hpp"

#include <algorithm>
#include <bit>

#include "kernel/dsl/control.hpp"

namespace fusile::loops {

using lang::Expr;
using Style = LoopMapping::Style;

// How many threads work side by side in one row of a strided tile.
constexpr int tile_neighbours = 8;

LoopEmitter::LoopEmitter(const LoopMapping& mapping, Expr thread, Arguments& arguments)
    : mapping_(mapping),
      thread_(thread),
      zero_(arguments.literal(0)),
      inner_extent_(zero_),
      piece_length_(zero_),
      count_(zero_),
      first_unit_(zero_) {
    if (mapping.style == Style::unrolled) return;
    const bool in_packs = mapping.style == Style::packs;
    const Dim pieces = mapping.pieces_per_row();
    inner_extent_ = arguments.size(mapping.split.inner);
    piece_length_ =
        in_packs ? arguments.literal(mapping.piece_length().value()) : arguments.size(mapping.run);
    if (in_packs || mapping.tile_rows > 0 || mapping.interleaved_rows > 1)
        count_ = arguments.size(mapping.split.outer * (mapping.tile_rows > 0 ? 1 : pieces));
    if (mapping.split.has_outer() && (in_packs || !known_equal(pieces, 1)))
        pieces_per_row_ = arguments.divisor(pieces);
    if (!known_equal(mapping.units(), 1)) end_unit_ = arguments.size(mapping.units());
}

void LoopEmitter::peel_border(std::function<Expr(Expr)> has_interior, Arguments& arguments) {
    if (const auto& peel = mapping_.interior)
        interior_ = {arguments.size(peel->begin), arguments.size(peel->end),
                     std::move(has_interior)};
}

void LoopEmitter::restrict_to(Expr unit) {
    first_unit_ = unit;
    end_unit_.reset();
}

void LoopEmitter::restrict_to(Expr first, Expr end) {
    first_unit_ = first;
    end_unit_ = minimum(end, end_unit_.value_or(end));
}

LoopEmitter::Place LoopEmitter::locate(Expr piece) const {
    if (!mapping_.split.has_outer()) return {zero_, piece * piece_length_};
    if (!pieces_per_row_) return {piece, zero_};
    return {pieces_per_row_->quotient(piece), pieces_per_row_->remainder(piece) * piece_length_};
}

Slot LoopEmitter::following(const Slot& slot) const {
    return {slot.outer, minimum(slot.inner + mapping_.threads, inner_extent_ - 1), slot.outer_valid,
            slot.valid};
}

Expr LoopEmitter::head(Expr outer) const {
    return -alignment_offset_(outer) &
           ((mapping_.style == Style::packs ? mapping_.vector : mapping_.threads) - 1);
}

Expr LoopEmitter::aligned_place(const Slot& slot) const {
    if (!mapping_.alignment_offset) return slot.inner;
    return slot.inner - head(slot.outer) +
           (mapping_.style == Style::packs ? mapping_.vector : mapping_.threads);
}

Expr LoopEmitter::whole_packs() const {
    return (inner_extent_ - head(zero_)) >> std::countr_zero<unsigned>(mapping_.vector);
}

// The first few threads take the elements before the packs, and the next few take those after them.
Slot LoopEmitter::peeled_slot() const {
    const Expr inner =
        select(thread_ < head(zero_), thread_, thread_ + whole_packs() * mapping_.vector);
    const Expr valid = inner < inner_extent_ && first_unit_ == 0;
    return {zero_, inner, valid, valid};
}

LoopEmitter::Pack LoopEmitter::pack_numbered(Expr number) const {
    if (mapping_.alignment_offset)
        return {{zero_, head(zero_) + number * mapping_.vector}, number < whole_packs()};
    return {locate(number), number < count_};
}

// Neighbouring threads take a few packs of each of a few rows, so that together they read whole
// memory transactions both along the rows and down the columns.
LoopEmitter::Pack LoopEmitter::pack_of_tile(Expr unit, int copy) const {
    const int rows = mapping_.tile_rows;
    const int across = mapping_.threads / rows;
    const int side_by_side = rows == 1 ? across : std::min(across, tile_neighbours);
    const Place corner = locate(unit);
    const Expr row = corner.outer * rows + thread_ / side_by_side % rows;
    const Expr pack =
        thread_ / (side_by_side * rows) * side_by_side + thread_ % side_by_side + copy * across;
    const Expr inner = corner.inner + pack * mapping_.vector;
    return {{row, inner},
            rows == 1 ? inner < inner_extent_ : row < count_ && inner < inner_extent_};
}

Step LoopEmitter::step_of(const std::vector<Pack>& packs) const {
    Step step{{},
              mapping_.vector,
              !mapping_.alignment_offset && !known_multiple(mapping_.split.inner, mapping_.vector)};
    for (const auto& [place, exists] : packs) {
        for (int element = 0; element < mapping_.vector; ++element) {
            const Expr inner = place.inner + element;
            const bool may_overhang = step.is_ragged && element > 0;
            step.slots.push_back({place.outer, inner, exists,
                                  may_overhang ? exists && inner < inner_extent_ : exists});
        }
    }
    return step;
}

Step LoopEmitter::packs_from(Expr first, bool is_first_there) const {
    std::vector<Pack> packs;
    for (int copy = 0; copy < mapping_.unroll; ++copy)
        packs.push_back(pack_numbered(first + copy * mapping_.threads));
    if (is_first_there) packs.front().exists = true;
    return step_of(packs);
}

Step LoopEmitter::packs_of(Expr unit) const {
    if (mapping_.tile_rows == 0)
        return packs_from(unit * (mapping_.threads * mapping_.unroll) + thread_,
                          mapping_.threads == 1 && !mapping_.alignment_offset);
    std::vector<Pack> packs;
    for (int copy = 0; copy < mapping_.unroll; ++copy) packs.push_back(pack_of_tile(unit, copy));
    return step_of(packs);
}

Step LoopEmitter::only_step() const {
    Step step;
    if (mapping_.style == Style::packs) {
        step = packs_of(zero_);
        if (mapping_.alignment_offset) step.slots.push_back(peeled_slot());
        return step;
    }
    for (std::int64_t position = 0; position < mapping_.split.inner.value(); ++position) {
        step.slots.push_back({zero_, zero_ + position, true, true});
    }
    return step;
}

// Interleaved rows past the end repeat the last row, so that no load needs a mask.
Step LoopEmitter::interleaved_rows_of(Expr unit) const {
    const Expr length = (count_ + (mapping_.interleaved_rows - 1)) / mapping_.interleaved_rows;
    Step step;
    for (int row = 0; row < mapping_.interleaved_rows; ++row) {
        const Expr position = unit + length * row;
        const Place place = locate(minimum(position, count_ - 1));
        step.slots.push_back({place.outer, place.inner, true, true, position < count_});
    }
    return step;
}

// A run near the end of the row gives up or takes over positions, so that each has a whole step.
void LoopEmitter::emit_shifted_run(const Place& place, const Body& body) const {
    const int stride = mapping_.threads * mapping_.unroll;
    const Expr first = interior_ ? interior_->begin : zero_;
    const Expr limit = interior_ ? interior_->end : inner_extent_;
    const Expr next = place.inner + piece_length_;
    const Expr is_last = next >= inner_extent_;
    const Expr begin = minimum(maximum(place.inner, first), limit - stride);
    const Expr stop = select(is_last, limit, minimum(next, limit - stride));
    const Expr end = interior_ ? select(interior_->exists(place.outer), stop, begin) : stop;
    lang::loop(begin, end, stride, [&](Expr counter) {
        const Expr start = minimum(counter, end - stride);
        Step step{.slots = {}, .first = start, .is_interior = interior_.has_value()};
        for (int copy = 0; copy < mapping_.unroll; ++copy)
            step.slots.push_back(
                {place.outer, start + thread_ + copy * mapping_.threads, true, true});
        body(step);
        lang::barrier();  // another lane may store the same element in the next step
    });
    if (!interior_) return;

    // All the lanes take the same position, so a border compiles to scalar code.
    const Expr before = select(place.inner == 0, begin, 0);
    const Expr after = select(is_last, inner_extent_, stop) - end;
    lang::loop(-before, after, 1, [&](Expr counter) {
        const Expr inner = counter + select(counter < 0, before, end);
        body({{{place.outer, inner, true, true, thread_ == 0}}});
    });
}

void LoopEmitter::emit_run(const Place& place, const Body& body) const {
    if (mapping_.shifts_tail) return emit_shifted_run(place, body);
    if (known_equal(mapping_.run, 1)) return body({{{place.outer, place.inner, true, true}}});

    const int threads = mapping_.threads;
    const int stride = threads * mapping_.unroll;
    const auto in_whole_steps = [&](Expr length) { return (length + (threads - 1)) & -threads; };
    const Expr end = minimum(place.inner + piece_length_, inner_extent_);
    Expr begin = mapping_.alignment_offset ? place.inner + head(place.outer) : place.inner;
    if (interior_) begin = begin + in_whole_steps(maximum(interior_->begin - begin, 0));
    const bool has_head = mapping_.alignment_offset || interior_;
    if (has_head) begin = minimum(begin, end);
    const Expr limit = interior_ ? select(interior_->exists(place.outer),
                                          maximum(minimum(interior_->end, end), begin), begin)
                                 : end;
    const Expr whole_end = limit - ((limit - begin) & (stride - 1));
    if (!known_at_most(mapping_.split.inner, stride - 1)) {
        lang::loop(begin, whole_end, stride, [&](Expr start) {
            Step step{.slots = {}, .first = start, .is_interior = interior_.has_value()};
            for (int copy = 0; copy < mapping_.unroll; ++copy)
                step.slots.push_back({place.outer, start + thread_ + copy * threads, true, true});
            body(step);
        });
    }
    if (!has_head && known_multiple(mapping_.split.inner, stride) &&
        known_multiple(mapping_.run, stride))
        return;

    // The head reuses the code of the tail, as more steps before it.
    const bool is_masked = !interior_ || mapping_.alignment_offset ||
                           !known_multiple(mapping_.split.inner, threads) ||
                           !known_multiple(mapping_.run, threads);
    const Expr first = has_head ? whole_end - in_whole_steps(begin - place.inner) : whole_end;
    lang::loop(first, end, threads, [&](Expr counter) {
        const Expr is_head = has_head ? counter < whole_end : Expr(false);
        const Expr start = select(is_head, counter - first + place.inner, counter);
        const Expr stop = select(is_head, begin, end);
        const Expr inner = start + thread_;
        if (!is_masked) return body({.slots = {{place.outer, inner, true, true}}, .first = start});
        body({.slots = {{place.outer, inner, true, threads > 1 ? inner < stop : Expr(true)}},
              .first = start,
              .end = stop});
    });
}

void LoopEmitter::emit_exact_loop(Expr end_unit, const Body& body) const {
    const int stride = mapping_.threads * mapping_.unroll;
    const Expr end = minimum(end_unit * stride, mapping_.alignment_offset ? whole_packs() : count_);
    lang::loop(first_unit_ * stride + thread_, end, stride,
               [&](Expr first) { body(packs_from(first, true)); });
}

Expr LoopEmitter::place_in_tile(const Slot& slot) const {
    const Place corner = locate(first_unit_);
    return (slot.outer - corner.outer * mapping_.tile_rows) *
               (mapping_.run.value() + mapping_.threads) +
           (slot.inner - corner.inner);
}

Slot LoopEmitter::further_down(const Slot& slot) const {
    constexpr int rows = 8;
    return {minimum(slot.outer + rows, count_ - 1), slot.inner, slot.outer_valid, slot.valid};
}

void LoopEmitter::for_each_square(const std::function<void(const Step&, const Step&)>& body) const {
    const Place corner = locate(first_unit_);
    const Expr top = corner.outer * mapping_.tile_rows;
    const Expr end = minimum(corner.inner + piece_length_, inner_extent_);
    lang::loop(corner.inner, end, mapping_.threads, [&](Expr start) {
        lang::loop(top, minimum(top + mapping_.tile_rows, count_), mapping_.threads, [&](Expr row) {
            Step columns;
            Step rows;
            for (int i = 0; i < mapping_.threads; ++i) {
                columns.slots.push_back(
                    {row, minimum(start + i, end - 1), true, row + thread_ < count_});
                rows.slots.push_back({row + i, start + thread_, true, true});
            }
            body(columns, rows);
        });
    });
}

void LoopEmitter::run(const Body& body, const std::function<void()>& after_run) const {
    if (mapping_.style == Style::unrolled) return body(only_step());
    const auto take = [&](Expr unit) {
        if (mapping_.style == Style::packs) return body(packs_of(unit));
        if (mapping_.interleaved_rows > 1) return body(interleaved_rows_of(unit));
        const Place place = locate(unit);
        if (mapping_.tile_rows > 0) {
            const Expr top = place.outer * mapping_.tile_rows;
            return lang::loop(top, minimum(top + mapping_.tile_rows, count_), 1, [&](Expr row) {
                emit_run({row, place.inner}, body);
            });
        }
        emit_run(place, body);
        if (after_run && has_several_runs()) after_run();
    };
    if (end_unit_ && mapping_.exits_early) {
        emit_exact_loop(*end_unit_, body);
    } else if (end_unit_) {
        lang::loop(first_unit_, *end_unit_, 1, take);
    } else {
        take(first_unit_);
    }
    if (mapping_.style == Style::packs && mapping_.alignment_offset) body({{peeled_slot()}});
}

}  // namespace fusile::loops
