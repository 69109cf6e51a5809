// The transform of a branch or a loop is another branch or loop, with transformed bodies.

#include <fusile/elementwise.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "base/sizes/estimate.hpp"
#include "base/types/error.hpp"
#include "transforms/batching.hpp"
#include "transforms/control.hpp"
#include "transforms/derivatives.hpp"
#include "transforms/masking.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

template <class Transform>
Tensors in_both_branches(const Step& step, const Transform& transform) {
    const auto& branches = step.as<graph::Cond>().branches;
    return add_cond(
        step.call, step.operands[0], [&](const Tensors&) { return transform(branches[0]); },
        [&](const Tensors&) { return transform(branches[1]); });
}

Tensors cond_jvp(Step& step, const Tensors& tangents) {
    const Flags has_tangent = are_inexact(step.types);
    Pieces both(in_both_branches(step, [&](const graph::SubgraphPtr& branch) {
        return with_tangents(step.call, run_jvp(*branch, tail(step.operands, 1), tail(tangents, 1)),
                             has_tangent);
    }));
    step.set_results(both.next(step.types.size()));
    return both.next(has_tangent);
}

Tensors cond_vjp(Step& step, const Tensors& cotangents) {
    const Tensors captured = tail(step.operands, 1);
    const Flags is_active = tail(step.is_marked, 1);
    return Pieces(in_both_branches(
                      step,
                      [&](const graph::SubgraphPtr& branch) {
                          return chosen(
                              or_zeros(step.call, Tape(branch, captured, is_active).vjp(cotangents),
                                       captured),
                              is_active);
                      }))
        .next(step.is_marked);
}

Tensors batch_cond(Step& step) {
    const auto batched = [&](const graph::SubgraphPtr& branch) {
        return run_batched(step.call, *branch, tail(step.operands, 1), tail(step.is_marked, 1),
                           step.batch_size());
    };
    if (!step.is_marked[0]) return in_both_branches(step, batched);
    const auto for_those = [&](const Tensor& is_on, const graph::SubgraphPtr& branch) {
        return run_masked(step.call, *branch, tail(step.operands, 1), tail(step.is_marked, 1),
                          is_on);
    };
    const auto& branches = step.as<graph::Cond>().branches;
    const Tensor& condition = step.operands[0];
    return choose_each(step.call, condition, for_those(condition, branches[0]),
                       for_those(!condition, branches[1]));
}

Tensors while_jvp(Step& step, const Tensors& tangents) {
    const graph::While& loop = step.as<graph::While>();
    const std::size_t carried = step.types.size();
    const Flags is_active =
        head(after_any_pass(*loop.body, carried, step.is_marked, active_values), carried);
    const auto inputs = [&](const Tensors& state) {
        return joined(head(state, carried), tail(step.operands, carried));
    };
    const auto test = [&](const Tensors& state) { return replay(*loop.test, inputs(state)); };
    const auto body = [&](const Tensors& state) {
        const Tensors given =
            joined(Pieces(tail(state, carried)).next(is_active), tail(tangents, carried));
        return with_tangents(step.call, run_jvp(*loop.body, inputs(state), given), is_active);
    };
    Pieces both(
        add_while(step.call, test, body,
                  with_tangents(step.call, {head(step.operands, carried), head(tangents, carried)},
                                is_active)));
    step.set_results(both.next(carried));
    return both.next(is_active);
}

Tensors while_vjp(Step& step, const Tensors& /*cotangents*/) {
    fail<TypeError>(
        "while_loop at {} has no reverse derivative, since it keeps no states; use scan, or jvp",
        to_string(step.call.origin().site));
}

// Repeats those of a loop's first operands that only a pass makes into batches.
Tensors batched_state(const Step& step, const Flags& is_batched) {
    Flags is_ready = is_batched;
    for (std::size_t i = 0; i < is_ready.size(); ++i)
        is_ready[i] = step.is_marked[i] || !is_batched[i];
    return as_batches(step.call, head(step.operands, is_batched.size()), is_ready,
                      step.batch_size());
}

// If the condition varies, the loop carries a mask of the positions for which it holds, and the
// others keep their state. A loop that is masked already needs no second mask.
Tensors batch_while(Step& step) {
    const graph::While& loop = step.as<graph::While>();
    const std::size_t carried = step.types.size();
    const Dim& size = step.batch_size();
    Flags inputs = after_any_pass(*loop.body, carried, step.is_marked, varying_values);
    const bool test_varies = outputs_among(*loop.test, varying_values(*loop.test, inputs))[0];
    if (test_varies) std::fill_n(inputs.begin(), carried, true);
    const Flags is_batched = head(inputs, carried);

    const auto run = [&](const graph::Subgraph& graph, const Tensors& state, const Flags& wanted) {
        return run_batched(step.call, graph, joined(state, tail(step.operands, carried)), inputs,
                           size, wanted);
    };
    const auto goes_on = [&](const Tensors& state) { return run(*loop.test, state, {false})[0]; };
    const auto any_is_on = [](const Tensors& state) { return Tensors{any(state[0])}; };
    const Tensors initial = batched_state(step, is_batched);
    if (!test_varies || (loop.is_masked && !may_fail(*loop.body))) {
        const auto test = [&](const Tensors& state) {
            return loop.is_masked ? any_is_on(state) : Tensors{goes_on(state)};
        };
        const auto body = [&](const Tensors& state) { return run(*loop.body, state, is_batched); };
        return as_batches(step.call, add_while(step.call, test, body, initial, loop.is_masked),
                          is_batched, size);
    }

    const auto masked_body = [&](const Tensors& flags_and_state) {
        const Tensor& is_on = flags_and_state[0];
        const Tensors state = tail(flags_and_state, 1);
        Tensors operands = joined(state, tail(step.operands, carried));
        if (may_fail(*loop.body))
            operands = filled_from_active(step.call, std::move(operands), inputs, is_on);
        const Tensors next = choose_each(
            step.call, is_on, run_batched(step.call, *loop.body, operands, inputs, size), state);
        return joined(Tensors{is_on & goes_on(next)}, next);
    };
    return tail(add_while(step.call, any_is_on, masked_body,
                          joined(Tensors{goes_on(initial)}, initial), true),
                1);
}

/// A list that goes with a loop's operands.
template <class List>
struct LoopParts {
    LoopParts(const graph::ScanLoop& loop, const List& all)
        : carried(head(all, loop.carried)),
          scanned(head(tail(all, loop.carried), loop.scanned)),
          captured(tail(all, loop.carried + loop.scanned)) {}

    List carried;
    List scanned;
    List captured;
};

Flags active_inputs(const Step& step) {
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    return after_any_pass(*loop.body, loop.carried, step.is_marked, active_values);
}

Tensors scan_loop_jvp(Step& step, const Tensors& tangents) {
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    const Flags inputs = active_inputs(step);
    const LoopParts is_active(loop, inputs);
    const LoopParts given(loop, step.operands);
    const LoopParts directions(loop, tangents);
    const Flags is_output_active =
        tail(outputs_among(*loop.body, active_values(*loop.body, inputs)), loop.carried);

    const auto body = [&](const Tensors& arguments) {
        Pieces pieces(arguments);
        const Duals state{pieces.next(loop.carried), pieces.next(is_active.carried)};
        const Duals x{pieces.next(loop.scanned), pieces.next(is_active.scanned)};
        const auto [primals, of_results] =
            run_jvp(*loop.body, joined(state.primals, x.primals, given.captured),
                    joined(state.tangents, x.tangents, directions.captured));
        return joined(
            with_tangents(step.call, {head(primals, loop.carried), head(of_results, loop.carried)},
                          is_active.carried),
            with_tangents(step.call, {tail(primals, loop.carried), tail(of_results, loop.carried)},
                          is_output_active));
    };
    Pieces pieces(add_scan_loop(
        step.call, body,
        with_tangents(step.call, {given.carried, directions.carried}, is_active.carried),
        with_tangents(step.call, {given.scanned, directions.scanned}, is_active.scanned),
        loop.length, loop.is_reversed));
    const Duals state{pieces.next(loop.carried), pieces.next(is_active.carried)};
    const Duals stacked{pieces.next(is_output_active.size()), pieces.next(is_output_active)};
    step.set_results(joined(state.primals, stacked.primals));
    return joined(state.tangents, stacked.tangents);
}

Flags changing_state(const graph::ScanLoop& loop) {
    Flags changes;
    for (int i = 0; i < loop.carried; ++i) changes.push_back(loop.body->program.outputs[i] != i);
    return changes;
}

// The residuals are the states before each step.
void prepare_scan_loop(Step& step) {
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    const LoopParts given(loop, step.operands);
    const auto body = [&](const Tensors& arguments) {
        return joined(replay(*loop.body, joined(arguments, given.captured)),
                      chosen(head(arguments, loop.carried), changing_state(loop)));
    };
    Pieces pieces(add_scan_loop(step.call, body, given.carried, given.scanned, loop.length,
                                loop.is_reversed));
    step.set_results(pieces.next(step.types.size()));
    step.residuals = pieces.rest();
}

// Whether to find the captured tensors' cotangents after the loop, for all steps at once. That pays
// where a parameter is shared, as by a broadcast or a product: a sum over the state in each step
// would tie its rows together, and one large product is faster than many small ones.
bool defers_captured(const graph::ScanLoop& loop, const Flags& inputs) {
    // The batch holds this much more than the loop would, a few times over.
    constexpr double max_batch_bytes = 1 << 27;
    const graph::Program& body = loop.body->program;
    Flags of_a_step(loop.carried + loop.scanned, true);
    of_a_step.resize(inputs.size());
    const Flags varies = varying_values(*loop.body, of_a_step);
    const Flags is_active = active_values(*loop.body, inputs);
    bool shares = false;
    Estimate stored = 0;
    Estimate largest = 0;
    for (const graph::Operation& operation : body.operations) {
        const graph::Primitive& primitive = operation.primitive;
        if (graph::is<graph::Launch, graph::Collective>(primitive) || !bodies_of(primitive).empty())
            return false;
        for (const graph::ValueId operand : operation.operands) {
            shares |= is_active[operand] && !varies[operand] &&
                      graph::is<graph::Expand, graph::Matmul>(primitive);
        }
        if (!varies[operation.first_result]) continue;
        const Estimate bytes = body.type(operation.first_result).bytes();
        largest = Estimate::max(largest, bytes);
        if (operation.operands.empty() || is_worth_storing(primitive)) stored += bytes;
    }
    return shares && Estimate::max(stored, largest) * loop.length <= max_batch_bytes;
}

// Returns the captured tensors' cotangents, given what each step got and its results' cotangents.
// Of the body's inputs, those that are stacked are marked.
Tensors vjp_of_all_steps(const Step& step, const Tensors& inputs, const Flags& is_stacked,
                         const Flags& is_active, const Tensors& cotangents) {
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    const auto all_steps = [&](const Tensors& x) {
        return run_batched(step.call, *loop.body, x, is_stacked, loop.length);
    };
    const Closure closure = trace_functions(step.call, inputs, {all_steps});
    const Tape tape(closure.graphs[0], joined(inputs, closure.captured),
                    joined(Flags(loop.carried + loop.scanned), is_active));
    return LoopParts(loop, head(tape.vjp(cotangents), inputs.size())).captured;
}

// Scans in the other direction, and recomputes each step from its state. It carries the state's
// cotangents. It also carries the sums of the captured tensors' cotangents, or if those are
// deferred, it stacks the state's.
Tensors scan_loop_vjp(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    const Flags inputs = active_inputs(step);
    const LoopParts is_active(loop, inputs);
    const LoopParts given(loop, step.operands);
    const Tensors of_stacked = tail(cotangents, loop.carried);
    const bool defers = defers_captured(loop, inputs);
    const Flags is_summed = defers ? Flags(given.captured.size()) : is_active.captured;

    const auto whole_state = [&](Pieces& changing) {
        Tensors state = changing.next(changing_state(loop));
        for (int i = 0; i < loop.carried; ++i) {
            if (!state[i].has_value()) state[i] = given.carried[i];
        }
        return state;
    };
    const auto body = [&](const Tensors& arguments) {
        Pieces pieces(arguments);
        const Tensors of_next = pieces.next(is_active.carried);
        const Tensors sums = pieces.next(is_summed);
        const Tensors state = whole_state(pieces);
        const Tensors x = pieces.next(loop.scanned);
        const Tape tape(loop.body, joined(state, x, given.captured),
                        joined(is_active.carried, is_active.scanned, is_summed));
        const LoopParts of_operands(loop,
                                    tape.vjp(joined(of_next, pieces.next(have_values(of_stacked))),
                                             joined(Tensors(loop.carried + loop.scanned), sums)));
        return joined(chosen(or_zeros(call, of_operands.carried, state), is_active.carried),
                      chosen(of_operands.captured, is_summed),
                      chosen(or_zeros(call, of_operands.scanned, x), is_active.scanned),
                      defers ? chosen(of_next, is_active.carried) : Tensors());
    };
    const Tensors initial = joined(
        chosen(or_zeros(call, head(cotangents, loop.carried), given.carried), is_active.carried),
        chosen(or_zeros(call, Tensors(given.captured.size()), given.captured), is_summed));
    Pieces pieces(add_scan_loop(
        call, body, initial,
        joined(step.residuals, given.scanned, chosen(of_stacked, have_values(of_stacked))),
        loop.length, !loop.is_reversed));
    const Tensors of_state = pieces.next(is_active.carried);
    Tensors of_captured = pieces.next(is_summed);
    const Tensors of_scanned = pieces.next(is_active.scanned);
    if (defers) {
        Pieces states(step.residuals);
        of_captured = vjp_of_all_steps(
            step, joined(whole_state(states), given.scanned, given.captured),
            joined(changing_state(loop), Flags(loop.scanned, true)), is_active.captured,
            joined(pieces.next(is_active.carried), of_stacked));
    }
    return joined(of_state, of_scanned, of_captured);
}

Tensors batch_scan_loop(Step& step) {
    const graph::ScanLoop& loop = step.as<graph::ScanLoop>();
    const Dim& size = step.batch_size();
    const Flags inputs = after_any_pass(*loop.body, loop.carried, step.is_marked, varying_values);
    const LoopParts is_batched(loop, inputs);
    LoopParts given(loop, step.operands);
    for (int i = 0; i < loop.scanned; ++i) {
        if (is_batched.scanned[i]) given.scanned[i] = swapaxes(given.scanned[i], 0, 1);
    }
    const auto body = [&](const Tensors& arguments) {
        return run_batched(step.call, *loop.body, joined(arguments, given.captured), inputs, size,
                           is_batched.carried);
    };
    Pieces pieces(add_scan_loop(step.call, body, batched_state(step, is_batched.carried),
                                given.scanned, loop.length, loop.is_reversed));
    Tensors results = as_batches(step.call, pieces.next(loop.carried), is_batched.carried, size);
    for (const Tensor& stacked : pieces.rest()) results.push_back(swapaxes(stacked, 0, 1));
    return results;
}

}  // namespace

const Rules cond_rules{cond_jvp, cond_vjp, batch_cond};
const Rules while_rules{while_jvp, while_vjp, batch_while};
const Rules scan_loop_rules{scan_loop_jvp, scan_loop_vjp, batch_scan_loop, prepare_scan_loop};

}  // namespace fusile::transforms
