#include "loops/sequential.hpp"

#include <algorithm>
#include <set>

#include "loops/shared_bytes.hpp"

namespace fusile::loops {

int SequentialNest::scalar_count() const {
    std::set<int> operations;
    for (const Nest& stage : stages) {
        for (const Term& term : stage.terms) {
            if (term.kind == Term::Kind::scalar) operations.insert(term.operation);
        }
    }
    return static_cast<int>(operations.size());
}

std::int64_t SequentialNest::bytes_on_chip(int row_count, const Target& target) const {
    std::int64_t bytes = 0;
    for (const LoopTensor& tensor : tensors)
        bytes += tensor.on_chip * bytes_in_shared(tensor.type.dtype, target) *
                 (tensor.row_stride ? row_count : 1);
    return bytes;
}

double SequentialNest::row_cost() const {
    if (is_unrolled) return stages[0].cost_of_terms();
    Estimate cost = 0;
    for (const Nest& stage : stages) cost += stage.work();
    return static_cast<double>(cost.truncated().value());
}

const Term* fused_product(const Nest& nest, const Term& term) {
    if (term.kind != Term::Kind::reduce || term.combiner->contraction == graph::Contraction::none ||
        !is_float(term.dtype))
        return nullptr;
    const Term& input = nest.terms[term.inputs[0]];
    return input.kind == Term::Kind::apply && input.op == ir::Op::multiply ? &input : nullptr;
}

std::vector<Variation> variations_of(const SequentialNest& loop, const Nest& stage) {
    std::vector<Variation> variations;
    for (const Term& term : stage.terms) {
        Variation variation = Variation::never;
        if (term.kind == Term::Kind::scalar && term.operation == loop.counter)
            variation = Variation::with_counter;
        // A reduction is never moved, since its threads have to meet.
        if (term.kind == Term::Kind::reduce ||
            (term.accesses_memory() && loop.tensor_of(stage, term).is_written()))
            variation = Variation::with_state;
        for (const int input : term.inputs) variation = std::max(variation, variations[input]);
        variations.push_back(variation);
    }
    return variations;
}

Dim SequentialSchedule::groups(const SequentialNest& loop) const {
    return loop.is_unrolled ? stages[0].groups() : ceil_div(loop.rows, rows_per_group());
}

SizedText SequentialSchedule::text() const {
    SizedText text = passes.text();
    for (int number = 1; const Schedule& stage : stages) {
        text += stages.size() == 1 ? SizedText{"; "} : SizedText{"; stage {}: ", {number++}};
        text += stage.text();
    }
    return text;
}

std::int64_t most_passes(const SequentialNest& loop, const SequentialSchedule& schedule,
                         const Target& target) {
    if (!target.limits_loops()) return target.max_iterations;
    const int rows = schedule.rows_per_group();
    std::int64_t in_pass = loop.count ? 1 : 2 + rows * loop.tensors[loop.condition].on_chip;
    for (std::size_t number = 0; number < loop.stages.size(); ++number) {
        const Schedule& stage = schedule.stages[number];
        const Dim steps = loop.is_unrolled ? 1 : stage[parallel].units();
        // A loop's last test counts too.
        in_pass += 2 * rows * (steps * most_iterations(loop.stages[number], stage, target)).value();
    }
    std::int64_t in_copies = 0;
    for (const LoopTensor& tensor : loop.tensors) {
        if (tensor.is_cached() && !loop.is_unrolled)
            in_copies += 2 * (tensor.on_chip / schedule.stages[0].group_size() + 2);
    }
    // What is hoisted or loaded ahead takes no more iterations than that many passes would.
    const auto* pipeline = schedule.passes.find<PipelinePasses>();
    const std::int64_t ahead = 1 + (pipeline != nullptr ? 2 * pipeline->passes : 0);
    const std::int64_t passes = (target.max_iterations - in_copies) / in_pass;
    return schedule.passes.has<TilePasses>() ? passes / (1 + ahead) : passes - ahead;
}

}  // namespace fusile::loops
