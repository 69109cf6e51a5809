#include "loops/lower/stage_writer.hpp"

#include <algorithm>

namespace fusile::loops {
namespace {

using graph::Index;
using lang::Expr;
using Kind = Term::Kind;

// A sum of products takes this many chains at least, so that each hides the others' latency.
constexpr std::size_t min_product_chains = 4;

// The row loop's inner part becomes the row, and its outer part the row's number in the group.
Nest with_split_loops(const Nest& stage, const Schedule& schedule, const StageContext& context) {
    const SequentialNest& loop = context.loop;
    PerLoop<LoopSplit> splits = schedule.loop_splits();
    if (loop.is_unrolled) return apply_loop_splits(stage, splits);
    const Loop rows = row_loop_of(stage);
    splits[rows] = {1, loop.rows, 1};
    Nest split = apply_loop_splits(stage, splits);
    for (Term& term : split.terms) {
        if (term.accesses_memory() && loop.tensor_of(stage, term).on_chip > 0)
            term.index = term.index.substitute(inner_variable(rows),
                                               Index::variable(rows, context.rows_per_group));
    }
    // The thread that writes a lone position is the only one to read the state for it, since it may
    // overwrite what it reads.
    const std::vector<Variation> variations = variations_of(loop, stage);
    for (std::size_t id = 0; !stage.has(parallel) && id < variations.size(); ++id) {
        if (variations[id] == Variation::with_state) split.terms[id].loops |= only(parallel);
    }
    return split;
}

// A place in an unrolled row, or a test of one. As a constant, it lets the passes fold its choices.
std::optional<Number> fixed_value(const Term& term) {
    constexpr std::int64_t max_place = 64;
    if ((term.kind != Kind::iota && term.kind != Kind::inside) || !term.index.terms().empty() ||
        !small_value(magnitude(term.index.offset()), max_place) ||
        !small_value(term.extent, max_place))
        return std::nullopt;
    const std::int64_t place = term.index.offset().value();
    return term.kind == Kind::iota ? Number::from(place, int32)
                                   : Number::from(place >= 0 && place < term.extent.value(), bool_);
}

std::vector<lang::Array> arrays_of(const Nest& stage, const StageContext& context) {
    std::vector<lang::Array> arrays;
    for (const NestBuffer& buffer : stage.buffers)
        arrays.push_back(context.arrays.at(buffer.value));
    if (context.status) arrays.push_back(*context.status);
    return arrays;
}

}  // namespace

StageWriter::StageWriter(const Nest& stage, const Schedule& schedule, const StageContext& context)
    : context_(context),
      schedule_(schedule),
      nest_(with_split_loops(stage, schedule, context)),
      variations_(variations_of(context.loop, nest_)),
      threads_(schedule, context.target, context.arguments.index_dtype()),
      tiles_(nest_, schedule, context.numbering, context.arguments, threads_.thread(),
             arrays_of(stage, context)) {
    if (context.loop.is_unrolled) return;
    // A row's extents are compiled into the kernel, like the arrays that hold it.
    Arguments constants(context.arguments.index_dtype(), 0);
    for (const Loop loop : nest_.loops()) {
        const Expr thread = schedule[loop].threads == 1 ? constants.literal(0)
                            : loop == parallel          ? threads_.row()
                                                        : threads_.thread();
        loops_.emplace_back(schedule[loop], thread, constants);
    }
}

void StageWriter::start_rows(const Step& rows) {
    for (int id = 0; id < std::ssize(nest_.terms); ++id) tiles_.define(id, {});
    for (const Loop loop : nest_.loops().first(loops_.size())) {
        if (schedule_[loop].is_resident()) tiles_.enter(loop, loops_[loop].only_step());
    }
    // A slot that repeats a row keeps a copy of it on chip, but leaves memory alone.
    Step step = rows;
    const bool writes_on_chip = std::ranges::any_of(nest_.terms, [&](const Term& term) {
        return term.writes() && context_.loop.tensor_of(nest_, term).on_chip > 0;
    });
    for (Slot& slot : step.slots) slot.is_own = writes_on_chip ? true : slot.is_own;
    tiles_.enter(context_.loop.is_unrolled ? parallel : row_loop_of(nest_), std::move(step));

    early_loads_.clear();
    for (int id = 0; id < std::ssize(nest_.terms); ++id) {
        if (!tiles_.can_compute(id)) continue;
        if (variations_[id] == Variation::never) compute(id);
        if (variations_[id] == Variation::with_counter && nest_.terms[id].kind == Kind::load)
            early_loads_.push_back(id);
    }
}

Tuple StageWriter::load_ahead(Expr pass) {
    std::vector<bool> is_needed(nest_.terms.size());
    for (const int id : early_loads_) is_needed[id] = true;
    for (auto id = std::ssize(is_needed) - 1; id >= 0; --id) {
        for (const int input : nest_.terms[id].inputs)
            is_needed[input] = is_needed[input] || is_needed[id];
    }
    pass_ = pass;
    Tuple loaded;
    tiles_.scoped([&] {
        for (int id = 0; id < std::ssize(is_needed); ++id) {
            if (is_needed[id] && !tiles_.is_known(id)) compute(id);
        }
        for (const int id : early_loads_) {
            for (const Point& point : tiles_.points(id)) loaded.push_back(tiles_.at(id, point)[0]);
        }
    });
    return loaded;
}

void StageWriter::write_pass(Expr pass, const Tuple& loaded) {
    pass_ = pass;
    tiles_.scoped([&] {
        auto next = loaded.begin();
        for (auto id = early_loads_.begin(); next != loaded.end(); ++id) {
            std::vector<Tuple> tile(tiles_.points(*id).size());
            for (Tuple& value : tile) value = {*next++};
            tiles_.define(*id, std::move(tile));
        }
        for_each_step(parallel, [&] { compute_before(static_cast<int>(nest_.terms.size())); });
    });
}

void StageWriter::for_each_step(Loop loop, const std::function<void()>& body) {
    if (tiles_.is_entered(loop)) return body();
    loops_[loop].run([&](const Step& step) { tiles_.within(loop, step, body); });
}

// Terms are computed in their order, which is that of the writes.
void StageWriter::compute_before(int end) {
    for (int id = 0; id < end; ++id) {
        if (!tiles_.is_known(id) && tiles_.can_compute(id)) compute(id);
    }
}

void StageWriter::compute(int id) {
    const SequentialNest& loop = context_.loop;
    const Term& term = nest_.terms[id];
    if (term.kind == Kind::reduce) return reduce(id);
    if (term.kind == Kind::scalar && term.operation == loop.counter)
        return tiles_.define(id, {{cast(*pass_, term.dtype)}});
    if (const std::optional<Number> value = loop.is_unrolled ? fixed_value(term) : std::nullopt)
        return tiles_.define(id, {{cast(lang::constant(*value), term.dtype)}});
    if (!term.accesses_memory()) return tiles_.compute(id);

    const auto reads_it = [&](const Term& other) {
        return other.kind == Kind::load && other.buffer == term.buffer;
    };
    // All of a CPU's lanes read a lone position, since one load for all is cheaper than a mask.
    if (term.writes() && !loop.is_unrolled && context_.target.processor == Processor::cpu &&
        known_equal(schedule_[parallel].split.outer * schedule_[parallel].split.inner, 1) &&
        std::ranges::any_of(nest_.terms, reads_it))
        lang::barrier();
    const LoopTensor& tensor = loop.tensor_of(nest_, term);
    if (tensor.on_chip > 0) return loop.is_unrolled ? access_register(id) : tiles_.compute(id);
    if (term.writes() && !tensor.row_stride && !known_equal(loop.rows, 1))
        return write_from_first_row(id);
    tiles_.compute(id);
}

void StageWriter::access_register(int id) {
    const Term& term = nest_.terms[id];
    const std::vector<lang::Variable>& variables = context_.registers.at(
        {context_.loop.tensor_number(nest_, term), term.index.offset().value()});
    std::vector<Tuple> tile;
    for (Point point = {}; const lang::Variable& variable : variables) {
        if (term.writes()) variable.set(tiles_.at(term.inputs[0], point)[0]);
        tile.push_back({variable.get()});
        ++point[parallel];
    }
    tiles_.define(id, std::move(tile));
}

void StageWriter::write_from_first_row(int id) {
    if (!context_.loop.is_unrolled)
        return lang::when(lang::group_id(context_.arguments.index_dtype()) == 0,
                          [&] { tiles_.compute(id); });
    Slot first = tiles_.slot(parallel, {});
    first.is_own = first.inner == 0;
    tiles_.within(parallel, {{first}}, [&] { tiles_.compute(id); });
}

void StageWriter::reduce(int id) {
    const Term& term = nest_.terms[id];
    const graph::Combiner& combiner = *term.combiner;
    const Term* product = fused_product(nest_, term);
    const std::vector<Point> points = tiles_.points(id);
    const std::size_t chains =
        product == nullptr ? 1
                           : std::min<std::size_t>(ceil_div(min_product_chains, points.size()),
                                                   schedule_[term.loop].slots());
    const Tuple identity = identity_of(combiner);
    std::vector<std::vector<lang::Variable>> sums;
    while (sums.size() < points.size() * chains)
        sums.emplace_back(identity.begin(), identity.end());

    for_each_step(term.loop, [&] {
        compute_before(id);
        const std::vector<Slot>& slots = tiles_.step(term.loop).slots;
        for (std::size_t i = 0; product == nullptr && i < points.size(); ++i)
            assign(sums[i],
                   combine(combiner, values_of(sums[i]), tiles_.reduce_step(id, points[i])));
        for (int slot = 0; product != nullptr && slot < std::ssize(slots); ++slot) {
            for (std::size_t i = 0; i < points.size(); ++i) {
                Point point = points[i];
                point[term.loop] = slot;
                const lang::Variable& sum = sums[i * chains + slot % chains][0];
                const Expr before = sum.get();
                sum.set(select(slots[slot].valid,
                               fma(tiles_.at(product->inputs[0], point)[0],
                                   tiles_.at(product->inputs[1], point)[0], before),
                               before));
            }
        }
    });

    std::vector<Tuple> results;
    for (auto sum = sums.begin(); sum != sums.end();) {
        std::vector<Tuple> parts(chains);
        for (Tuple& part : parts) part = values_of(*sum++);
        results.push_back(combine_all(combiner, std::move(parts)));
    }
    if (term.loop == schedule_.cross_thread_loop()) {
        std::vector<CrossThreadReducer::Partial> partials;
        for (Tuple& result : results) partials.push_back({&combiner, &result});
        // A reducer of its own starts with the barrier that a loop needs.
        CrossThreadReducer(schedule_, context_.target, context_.arguments.index_dtype())
            .reduce(partials);
    }
    tiles_.define(id, std::move(results));
}

}  // namespace fusile::loops
