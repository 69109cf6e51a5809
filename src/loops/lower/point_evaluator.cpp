#include "loops/lower/point_evaluator.hpp"

#include "kernel/dsl/control.hpp"

namespace fusile::loops {
namespace {

using lang::Expr;

Schedule with_lanes_along(Loop lanes, const Nest& nest, const Target& target) {
    Schedule schedule(nest, target.processor);
    schedule.apply(Vectorise{lanes});
    return schedule;
}

}  // namespace

PointEvaluator::PointEvaluator(Nest nest, std::vector<int> reductions, Loop lanes,
                               const Target& target, const Numbering& numbering,
                               Arguments& arguments, Expr chunk)
    : nest_(std::move(nest)),
      reductions_(std::move(reductions)),
      access_bytes_(target.access_bytes),
      zero_(arguments.literal(0)),
      schedule_(with_lanes_along(lanes, nest_, target)),
      tiles_(nest_, schedule_, numbering, arguments, zero_, chunk) {
    enter_origin();
}

PointEvaluator::PointEvaluator(Nest nest, const Target& target, const Numbering& numbering,
                               Arguments& arguments, std::vector<lang::Array> arrays)
    : nest_(std::move(nest)),
      access_bytes_(target.access_bytes),
      zero_(arguments.literal(0)),
      schedule_(nest_, target.processor),
      tiles_(nest_, schedule_, numbering, arguments, zero_, std::move(arrays)) {
    enter_origin();
}

void PointEvaluator::enter_origin() {
    for (const Loop loop : nest_.loops()) tiles_.enter(loop, {{{zero_, zero_, true, true}}});
}

void PointEvaluator::enter(const Coordinates& at) {
    for (const auto& [loop, position, valid] : at)
        tiles_.enter(loop, {{{zero_, position.as(zero_.dtype()), valid, valid}}});
}

void PointEvaluator::require(int term) {
    if (tiles_.is_known(term)) return;
    const Term& wanted = nest_.terms[term];
    if (wanted.kind == Term::Kind::element) {
        Expr valid = true;
        for (const Loop loop : nest_.loops()) {
            if (wanted.is_in(loop)) valid = valid && tiles_.slot(loop, {}).valid;
        }
        return tiles_.define(term, {{read_stage_(wanted.inputs[0], index_here(term), valid)}});
    }
    for (const int input : wanted.inputs) require(input);
    tiles_.compute(term);
}

Tuple PointEvaluator::compute(std::span<const int> terms, const Coordinates& at,
                              const std::map<int, Expr>& given) {
    Tuple values;
    tiles_.within(parallel, tiles_.step(parallel), [&] {
        enter(at);
        for (const auto& [term, value] : given) tiles_.define(term, {{value}});
        for (const int term : terms) {
            require(term);
            values.push_back(tiles_.at(term, {}).front());
        }
    });
    return values;
}

Expr PointEvaluator::index_here(int term) {
    return tiles_.evaluate_at(nest_.terms[term].index, parallel, tiles_.slot(parallel, {}));
}

Expr PointEvaluator::index_of(int term, const Coordinates& at) {
    Expr index = zero_;
    tiles_.within(parallel, tiles_.step(parallel), [&] {
        enter(at);
        index = index_here(term);
    });
    return index;
}

int PointEvaluator::pack_width(int rows) const {
    std::int64_t widest = 1;
    for (const Term& term : nest_.terms) {
        if (term.accesses_memory()) widest = std::max(widest, bytes_of(term.dtype));
    }
    int width = 1;
    while (rows % (2 * width) == 0 && 2 * width * widest <= access_bytes_ &&
           known_multiple(nest_.extents[schedule_.lanes()], 2 * width))
        width *= 2;
    return width;
}

void PointEvaluator::finish(const Coordinates& at, std::span<const Row> rows) {
    Step step{{}, pack_width(static_cast<int>(rows.size()))};
    for (const Row& row : rows) step.slots.push_back({zero_, row.position, row.valid, row.valid});
    tiles_.within(schedule_.lanes(), step, [&] {
        enter(at);
        for (std::size_t i = 0; i < reductions_.size(); ++i) {
            std::vector<Tuple> results;
            for (const Row& row : rows) results.push_back(row.results[i]);
            tiles_.define(reductions_[i], std::move(results));
        }
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            if (nest_.terms[id].writes()) require(id);
        }
    });
}

void for_each_vector(Expr count, int lanes, const std::function<void(Expr, Expr)>& body) {
    const Expr whole = count & -lanes;
    lang::loop(0, whole, lanes, [&](Expr first) { body(first, true); });
    lang::when(whole < count, [&] { body(whole, lang::local_id(count.dtype()) < count - whole); });
}

Expr multiply_add(Expr a, Expr b, Expr sum) {
    return is_inexact(sum.dtype()) ? fma(a, b, sum) : a * b + sum;
}

}  // namespace fusile::loops
