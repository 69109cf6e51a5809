#include "schedule/walker.hpp"

#include <algorithm>

#include "lang/control.hpp"

namespace fusile::schedule {

using lang::Expr;
using Style = Walk::Style;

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
    const std::int64_t pieces = walk.pieces_per_row();
    inner_extent_ = arguments.size(walk.cut.inner);
    piece_length_ = in_packs ? arguments.literal(walk.piece_length()) : arguments.size(walk.run);
    if (in_packs) count_ = arguments.size(walk.cut.outer * (walk.tile_rows > 0 ? 1 : pieces));
    if (walk.cut.outer > 1 && (in_packs || pieces > 1)) {
        fastest_ = arguments.divisor(walk.goes_in_strips ? walk.cut.outer : pieces);
    }
    if (walk.units() > 1) end_unit_ = arguments.size(walk.units());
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
    if (walk_.cut.outer == 1) return {zero_, piece * piece_length_};
    if (!fastest_) return {piece, zero_};
    const Expr slow = fastest_->quotient(piece);
    const Expr fast = fastest_->remainder(piece);
    return walk_.goes_in_strips ? Place{fast, slow * piece_length_}
                                : Place{slow, fast * piece_length_};
}

std::pair<Walker::Place, Expr> Walker::pack_in_turn(Expr unit, int copy) const {
    const Expr pack = unit * (walk_.members * walk_.unroll) + member_ + copy * walk_.members;
    return {locate(pack), pack < count_};
}

// Neighbouring invocations take a few packs of each of a few rows, so that together they read whole
// memory transactions both along the rows and down the columns.
std::pair<Walker::Place, Expr> Walker::pack_of_tile(Expr unit, int copy) const {
    const int rows = walk_.tile_rows;
    const int across = walk_.members / rows;
    const int side_by_side = rows == 1 ? across : std::min(across, walk_.vector > 1 ? 4 : 8);
    const Place corner = locate(unit);
    const Expr row = corner.outer * rows + member_ / side_by_side % rows;
    const Expr pack =
        member_ / (side_by_side * rows) * side_by_side + member_ % side_by_side + copy * across;
    const Expr inner = corner.inner + pack * walk_.vector;
    return {{row, inner},
            rows == 1 ? inner < inner_extent_ : row < count_ && inner < inner_extent_};
}

Step Walker::packs_of(Expr unit) const {
    Step step{{}, walk_.vector, walk_.cut.inner % walk_.vector != 0};
    for (int copy = 0; copy < walk_.unroll; ++copy) {
        const auto [place, exists] =
            walk_.tile_rows > 0 ? pack_of_tile(unit, copy) : pack_in_turn(unit, copy);
        for (int element = 0; element < walk_.vector; ++element) {
            const Expr inner = place.inner + element;
            const bool may_overhang = step.is_ragged && element > 0;
            step.slots.push_back({place.outer, inner, exists,
                                  may_overhang ? exists && inner < inner_extent_ : exists});
        }
    }
    return step;
}

Step Walker::only_step() const {
    if (walk_.style == Style::packs) return packs_of(zero_);
    Step step;
    for (std::int64_t position = 0; position < walk_.cut.inner; ++position) {
        step.slots.push_back({zero_, zero_ + position, true, true});
    }
    return step;
}

void Walker::walk_run(Expr unit, const Body& body) const {
    const Place place = locate(unit);
    if (walk_.run == 1) return body({{{place.outer, place.inner, true, true}}});

    const Expr end = minimum(place.inner + piece_length_, inner_extent_);
    const int stride = walk_.members * walk_.unroll;
    const Expr whole_end = end - ((end - place.inner) & (stride - 1));
    if (walk_.cut.inner >= stride) {
        lang::loop(place.inner, whole_end, stride, [&](Expr start) {
            Step step;
            for (int copy = 0; copy < walk_.unroll; ++copy) {
                step.slots.push_back(
                    {place.outer, start + member_ + copy * walk_.members, true, true});
            }
            body(step);
        });
    }
    if (walk_.cut.inner % stride == 0) return;
    lang::loop(whole_end, end, walk_.members, [&](Expr start) {
        const Expr inner = start + member_;
        body({{{place.outer, inner, true, walk_.members > 1 ? inner < end : Expr(true)}}});
    });
}

void Walker::run(const Body& body, const std::function<void()>& after_run) const {
    if (walk_.style == Style::unrolled) return body(only_step());
    const auto take = [&](Expr unit) {
        if (walk_.style == Style::packs) return body(packs_of(unit));
        walk_run(unit, body);
        if (after_run && has_several_runs()) after_run();
    };
    if (end_unit_) {
        lang::loop(first_unit_, *end_unit_, 1, take);
    } else {
        take(first_unit_);
    }
}

}  // namespace fusile::schedule
