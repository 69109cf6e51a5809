// Each word of the scan state holds 32 bits of a total together with a ready flag, so no memory
// fence is needed.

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

LookBack::LookBack(const graph::Combiner& combiner, const Dim& lines, const Dim& chunks,
                   int threads)
    : combiner_(combiner), lines_(lines), threads_(threads), levels_{chunks} {
    for (const Number identity : combiner.identity) words_ += words_in(identity.dtype);
    while (!known_at_most(levels_.back(), threads))
        levels_.push_back(ceil_div(levels_.back(), threads));
}

Storage LookBack::add_state(const TemplateOp& op) const {
    return op.zeros(uint64, lines_ * std::reduce(levels_.begin(), levels_.end()) * words_);
}

void LookBack::post(const lang::Array& state, Expr node, const Tuple& total, Expr enabled) const {
    for (int word = 0; const Expr value : total) {
        const Expr bits = cast(bitcast(value, unsigned_like(value.dtype())), uint64);
        for (int half = 0; half < words_in(value.dtype()); ++half)
            state.atomic_exchange(node * words_ + word++,
                                  (bits >> 32 * half & (is_posted - 1)) | is_posted, enabled);
    }
}

Tuple LookBack::await(const lang::Array& state, Expr node, Expr enabled) const {
    Tuple total = identity_of(combiner_);
    for (int word = 0; Expr & value : total) {
        Expr bits = lang::constant(0, uint64);
        for (int half = 0; half < words_in(value.dtype()); ++half, ++word) {
            const lang::Variable seen(lang::constant(0, uint64));
            const lang::Variable is_waiting(enabled);
            lang::repeat(is_waiting, [&] {
                seen.set(state.atomic_load(node * words_ + word, true));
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
                             const std::function<Tuple(const Tuple&)>& reduce_threads) const {
    const lang::Array& state = bound.writes.back();
    const Expr thread = bound.local();
    Tuple before = identity_of(combiner_);
    Expr posts = thread == 0;
    Expr node = chunk;
    Expr level_start = line * bound.arguments.size(std::reduce(levels_.begin(), levels_.end()));
    for (const Dim& nodes : levels_) {
        post(state, level_start + node, total, posts);
        const Expr rank = node % threads_;
        const Tuple earlier =
            reduce_threads(await(state, level_start + node - rank + thread, thread < rank));
        before = combine(combiner_, earlier, before);
        total = combine(combiner_, earlier, total);
        posts = posts && rank == threads_ - 1;
        node = node / threads_;
        level_start = level_start + bound.arguments.size(nodes);
    }
    return before;
}

}  // namespace fusile::schedule
