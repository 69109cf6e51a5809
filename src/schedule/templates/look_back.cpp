// A word of the board has 32 bits of a total and a bit that says so, and therefore needs no fence.

#include "schedule/templates/look_back.hpp"

#include <algorithm>
#include <numeric>

namespace fusile::schedule {
namespace {

using lang::Expr;

constexpr std::uint64_t is_posted = std::uint64_t{1} << 32;

int words_in(DType dtype) { return static_cast<int>(itemsize(dtype)) / 4; }

}  // namespace

bool LookBack::can_serve(const graph::Combiner& combiner, const Target& target) {
    return target.features.groups_start_in_order &&
           std::ranges::all_of(combiner.identity, [](Number x) {
               return words_in(x.dtype) > 0 && !is_complex(x.dtype);
           });
}

LookBack::LookBack(const graph::Combiner& combiner, const Dim& lines, const Dim& chunks, int team)
    : combiner_(combiner), lines_(lines), team_(team), levels_{chunks} {
    for (const Number identity : combiner.identity) words_ += words_in(identity.dtype);
    while (!known_at_most(levels_.back(), team)) levels_.push_back(ceil_div(levels_.back(), team));
}

Storage LookBack::add_board(const Routine& routine) const {
    return routine.zeros(uint64, lines_ * std::reduce(levels_.begin(), levels_.end()) * words_);
}

void LookBack::post(const lang::Array& board, Expr node, const Tuple& total, Expr enabled) const {
    for (int word = 0; const Expr value : total) {
        const Expr bits = cast(bitcast(value, unsigned_like(value.dtype())), uint64);
        for (int half = 0; half < words_in(value.dtype()); ++half)
            board.atomic_exchange(node * words_ + word++,
                                  (bits >> 32 * half & (is_posted - 1)) | is_posted, enabled);
    }
}

Tuple LookBack::await(const lang::Array& board, Expr node, Expr enabled) const {
    Tuple total = identity_of(combiner_);
    for (int word = 0; Expr & value : total) {
        Expr bits = lang::constant(0, uint64);
        for (int half = 0; half < words_in(value.dtype()); ++half, ++word) {
            const lang::Variable seen(lang::constant(0, uint64));
            const lang::Variable is_waiting(enabled);
            lang::repeat(is_waiting, [&] {
                seen.set(board.atomic_load(node * words_ + word, true));
                is_waiting.set(seen.get() == 0);
            });
            bits = bits | (seen.get() & (is_posted - 1)) << 32 * half;
        }
        value = select(enabled, bitcast(cast(bits, unsigned_like(value.dtype())), value.dtype()),
                       value);
    }
    return total;
}

Tuple LookBack::total_before(const Bindings& bound, Expr line, Expr chunk, Tuple total,
                             const std::function<Tuple(const Tuple&)>& join_team) const {
    const lang::Array& board = bound.writes.back();
    const Expr member = bound.local();
    Tuple before = identity_of(combiner_);
    Expr posts = member == 0;
    Expr node = chunk;
    Expr level_start = line * bound.arguments.size(std::reduce(levels_.begin(), levels_.end()));
    for (const Dim& nodes : levels_) {
        post(board, level_start + node, total, posts);
        const Expr rank = node % team_;
        const Tuple earlier =
            join_team(await(board, level_start + node - rank + member, member < rank));
        before = combine(combiner_, earlier, before);
        total = combine(combiner_, earlier, total);
        posts = posts && rank == team_ - 1;
        node = node / team_;
        level_start = level_start + bound.arguments.size(nodes);
    }
    return before;
}

}  // namespace fusile::schedule
