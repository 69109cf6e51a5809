#include "transforms/lowering.hpp"

#include <algorithm>

#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "api/handle.hpp"
#include "ops/gathering.hpp"
#include "transforms/loop_pass.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

using graph::Control;

// The bodies take `leading`, which a loop carries.
Tensors add_control(const Call& call, Control control, const Tensors& leading,
                    const std::vector<FlatFunction>& bodies, const Types& types, Device device) {
    const Sieve given(types_of(leading));
    const Sieve wanted(types);
    std::vector<FlatFunction> sieved;
    for (const FlatFunction& body : bodies)
        sieved.emplace_back([&](const Tensors& kept) {
            return wanted.keep(body(given.restore(call, kept, device)));
        });
    const Tensors first = given.keep(leading);
    const Closure closure = trace_functions(call, first, sieved, Tracing::for_a_plan);
    const Tensors operands = joined(first, closure.captured);

    control.carried = control.kind == Control::Kind::branch ? 0 : static_cast<int>(first.size());
    for (const graph::SubgraphPtr& graph : closure.graphs) {
        require_on(call, *graph, device);
        auto body = std::make_shared<graph::Program>(graph->program);
        for (int input = 0; input < control.carried; ++input)
            body->operations[input].primitive = graph::Input{.is_writable = true};
        control.bodies.push_back(std::move(body));
    }
    summarise_bodies(control);
    const Tensors results =
        call.add_all(std::move(control), operands, output_types(closure.body()), device);
    for (const Tensor& x : operands) call.require_same_device(results[0], x);
    return wanted.restore(call, results, device);
}

// Step numbers are computed from the counter, so that they take no memory.
Tensor row_at(const Call& call, const Tensor& x, const Tensor& position) {
    const graph::Primitive primitive = node_of(x)->primitive();
    const auto* iota = std::get_if<graph::Iota>(&primitive);
    if (iota == nullptr || x.ndim() != 1 || x.dtype() != int64 || !always_equal(iota->step, 1))
        return take_unchecked(call, x, position, 0);
    return call.cast(position, int64) + call.size(iota->start, int64, {}, x.device());
}

}  // namespace

bool Sieve::keeps_nothing() const {
    return std::ranges::all_of(types_, &graph::TensorType::is_empty);
}

Tensors Sieve::keep(const Tensors& all) const {
    Tensors kept;
    for (std::size_t i = 0; i < types_.size(); ++i) {
        if (!types_[i].is_empty()) kept.push_back(all[i]);
    }
    return kept;
}

Tensors Sieve::restore(const Call& call, Tensors kept, Device device) const {
    if (kept.size() == types_.size()) return kept;
    Tensors all;
    auto next = kept.begin();
    for (const graph::TensorType& type : types_)
        all.push_back(!type.is_empty() ? *next++ : call.stored(nullptr, type, device));
    return all;
}

Tensors lower(const Call& call, const graph::Custom& custom, const Tensors& operands,
              const Types& types, Device device) {
    const auto body = [&](const Tensors&) { return replay(*custom.body, operands); };
    return custom.kind == graph::Custom::Kind::recomputation
               ? add_control(call, {}, {}, {body}, types, device)
               : body({});
}

Tensors lower(const Call& call, const graph::Cond& cond, const Tensors& operands,
              const Types& types, Device device) {
    std::vector<FlatFunction> branches;
    for (const graph::SubgraphPtr& branch : cond.branches)
        branches.emplace_back([&](const Tensors&) { return replay(*branch, tail(operands, 1)); });
    return add_control(call, {Control::Kind::branch}, head(operands, 1), branches, types, device);
}

// Each pass ends with the test for the next.
Tensors lower(const Call& call, const graph::While& loop, const Tensors& operands,
              const Types& types, Device device) {
    const Tensors captured = tail(operands, types.size());
    const auto with_test = [&](const Tensors& state) {
        return joined(replay(*loop.test, joined(state, captured)), state);
    };
    const LoopPass body(*loop.body, types.size(), captured);
    const auto pass = [&](const Tensors& carried) { return with_test(body(tail(carried, 1))); };
    const Tensors initial = with_test(head(operands, types.size()));
    return tail(
        add_control(call, {Control::Kind::conditional}, initial, {pass}, types_of(initial), device),
        1);
}

// The stacked outputs are carried too, and each pass writes its row in place.
Tensors lower(const Call& call, const graph::ScanLoop& loop, const Tensors& operands,
              const Types& types, Device device) {
    Pieces pieces(operands);
    Tensors initial = pieces.next(loop.carried);
    const Tensors scanned = pieces.next(loop.scanned);
    const LoopPass body(*loop.body, loop.carried + loop.scanned, pieces.rest());
    for (const graph::TensorType& stacked : tail(types, loop.carried))
        initial.push_back(call.empty(stacked, device));

    const auto pass = [&](const Tensors& carried) {
        const DType dtype = position_dtype(loop.length);
        const Tensor counter =
            call.leaf(graph::Constant{.value = {dtype, 0}, .argument = 0}, {dtype, {}}, device);
        const Tensor position = loop.is_reversed ? (loop.length - 1) - counter : counter;
        Tensors inputs = head(carried, loop.carried);
        for (const Tensor& x : scanned) inputs.push_back(row_at(call, x, position));
        Tensors next = body(inputs);
        for (std::size_t i = loop.carried; i < next.size(); ++i)
            next[i] = set_distinct(call, carried[i], position, next[i]);
        return next;
    };
    return add_control(call, {Control::Kind::counted, loop.length}, initial, {pass}, types, device);
}

}  // namespace fusile::transforms
