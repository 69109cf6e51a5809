// If, Loop and Scan. A body is traced once, for the device, wherever its shapes allow that.

#include <algorithm>

#include <fusile/control_flow.hpp>
#include <fusile/interrupts.hpp>

#include "import/onnx/ops/pieces.hpp"

namespace fusile::onnx {
namespace {

using detail::Tensors;

// More passes than this are not written out in a trace.
constexpr std::int64_t max_unrolled_passes = 1024;

Tensors traced_call(const NodeCall& x, const Body& body, const Values& inputs) {
    struct Tracing {
        explicit Tracing(Run& traced) : run(traced) { ++run.traced_bodies; }
        ~Tracing() { --run.traced_bodies; }
        Tracing(const Tracing&) = delete;
        Tracing& operator=(const Tracing&) = delete;

        Run& run;
    };
    const Tracing tracing(x.scope.run());
    return tensors_of(x.scope.call(body, inputs));
}

// Gives nothing if the body needs values, changes the shapes of its state, or carries a sequence.
template <class Trace>
std::optional<Tensors> if_traceable(const Trace& trace) {
    try {
        return trace();
    } catch (const ValueError&) {
        return std::nullopt;
    } catch (const TypeError&) {
        return std::nullopt;
    }
}

Results if_node(const NodeCall& x) {
    const auto branch = [&](const char* name) {
        return [&x, name](const Tensors& /*none*/) { return traced_call(x, x.body(name), {}); };
    };
    if (x.value(0).known() == nullptr && x.scope.run().is_tracing()) {
        if (auto results = if_traceable(
                [&] { return detail::cond(x[0], branch("then_branch"), branch("else_branch")); }))
            return *results;
    }
    return x.scope.call(x.body(x.number(0) != 0 ? "then_branch" : "else_branch"), {});
}

/// A body takes the number of the pass, a condition and the state. It gives a condition, the next
/// state, and the outputs to stack.
class Loop {
public:
    explicit Loop(const NodeCall& x) : x_(x), body_(x.body("body")) {
        if (x.inputs.size() > 2) first_.assign(x.inputs.begin() + 2, x.inputs.end());
        if (body_.outputs.size() <= first_.size()) throw ValueError("its body has too few outputs");
    }

    Results results() const {
        if (auto all = if_traceable([&] { return as_scan(); })) return *all;
        if (body_.outputs.size() == first_.size() + 1) {
            if (auto all = if_traceable([&] { return as_while_loop(); })) return *all;
        }
        return pass_by_pass();
    }

private:
    static Value truth() { return HostArray{bool_, {}, {Dim(1)}}; }

    static Values arguments(const Value& pass, const Value& condition, const auto& state) {
        Values all = {pass, condition};
        all.insert(all.end(), state.begin(), state.end());
        return all;
    }

    // For a loop that only counts. This form has reverse derivatives.
    Tensors as_scan() const {
        if (x_.has(1) && (x_.number(1) == 0 || !keeps_condition()))
            throw Untraceable("it may stop early");
        const auto body = [&](const Tensors& now) {
            const Tensors next = traced_call(
                x_, body_, arguments(now.back(), truth(), std::span(now).first(first_.size())));
            return Tensors(next.begin() + 1, next.end());
        };
        return detail::scan(body, tensors_of(first_), {arange(Dim::max(x_.size(0), 0))}, {}, {});
    }

    // Whether the body hands its condition on, or gives a constant that is true.
    bool keeps_condition() const {
        std::string_view name = body_.outputs[0].name;
        for (std::size_t place = body_.nodes.size(); place-- > 0;) {
            const Node& node = body_.nodes[place];
            if (std::ranges::count(node.outputs, name) == 0) continue;
            if (node.op == "Constant")
                return is_true(
                    find_op(node.op)->translate({node, node.attributes, {}, x_.scope})[0]);
            if (node.op != "Identity" && node.op != "Cast") return false;
            name = node.inputs.at(0);
        }
        if (name == body_.inputs.at(1).name) return true;
        return name == x_.node.inputs[1] && std::ranges::count(body_.captures, name) > 0;
    }

    static bool is_true(const Value& x) {
        return x.known() != nullptr && as_real(x.known()->elements.at(0)) != 0;
    }

    Tensors as_while_loop() const {
        const auto test = [&](const Tensors& now) {
            return Tensors{x_.has(0) ? now[1] && now[0] < reshape(x_[0], {}) : now[1]};
        };
        const auto body = [&](const Tensors& now) {
            Tensors next = traced_call(x_, body_, {now.begin(), now.end()});
            next[0] = x_.has(1) ? reshape(next[0], {}) : now[1];
            next.insert(next.begin(), now[0] + 1);
            return next;
        };
        const Values first =
            arguments(zeros({}, int64), x_.has(1) ? reshaped(x_.value(1), {}) : truth(), first_);
        const Tensors last = detail::while_loop(test, body, tensors_of(first), {});
        return {last.begin() + 2, last.end()};
    }

    Values pass_by_pass() const {
        const std::optional<Dim> count = x_.has(0) ? std::optional(x_.size(0)) : std::nullopt;
        Values state = first_;
        std::vector<Tensors> stacks(body_.outputs.size() - 1 - state.size());
        Values conditions = {Value(), x_.has(1) ? x_.value(1) : truth()};
        const NodeCall latest{x_.node, x_.attributes, conditions, x_.scope};
        for (std::int64_t pass = 0; (!count || pass < *count) && latest.number(1) != 0; ++pass) {
            InterruptScope::poll();
            if (x_.scope.run().is_tracing() && pass == max_unrolled_passes)
                throw Untraceable("it has too many passes to write out");
            const Values next = x_.scope.call(
                body_, arguments(HostArray{int64, {}, {Dim(pass)}}, conditions[1], state));
            if (x_.has(1)) conditions[1] = next[0];
            std::copy_n(next.begin() + 1, state.size(), state.begin());
            for (std::size_t i = 0; i < stacks.size(); ++i)
                stacks[i].push_back(next[1 + state.size() + i].tensor());
        }
        for (const Tensors& each : stacks) {
            const Port& declared = body_.outputs[1 + state.size()];
            state.emplace_back(each.empty() ? zeros({0}, ElementType::numbered(declared.type).dtype)
                                            : stack(each));
        }
        return state;
    }

    const NodeCall& x_;
    const Body& body_;
    Values first_;
};

Results scan_node(const NodeCall& x) {
    if (x.scope.opset() < 9) throw ValueError("Fusile has it from opset 9 on");
    const Body& body = x.body("body");
    const std::int64_t scanned = x.positive("num_scan_inputs");
    const std::int64_t carried = std::ssize(x.inputs) - scanned;
    const std::int64_t stacked = std::ssize(body.outputs) - carried;
    if (carried < 0 || stacked < 0) throw ValueError("it has too few inputs or outputs");
    const auto setting = [&](const char* name, std::int64_t i) {
        return x.has(name) ? x.attribute(name).integers.at(i) : 0;
    };

    Tensors rows;
    for (std::int64_t i = 0; i < scanned; ++i) {
        const Tensor given = x[carried + i];
        rows.push_back(
            moveaxis(given, checked_axis(setting("scan_input_axes", i), given.ndim()), 0));
        if (setting("scan_input_directions", i) != 0) rows.back() = flip(rows.back(), 0);
    }
    const auto step = [&](const Tensors& now) {
        return traced_call(x, body, {now.begin(), now.end()});
    };
    Tensors results =
        detail::scan(step, tensors_of(std::span(x.inputs).first(carried)), rows, {}, {});
    for (std::int64_t i = 0; i < stacked; ++i) {
        Tensor& y = results[carried + i];
        if (setting("scan_output_directions", i) != 0) y = flip(y, 0);
        y = moveaxis(y, 0, checked_axis(setting("scan_output_axes", i), y.ndim()));
    }
    return results;
}

}  // namespace

Ops control_ops() {
    return {
        {"If", if_node, "else_branch then_branch"},
        {"Loop", [](const NodeCall& x) { return Loop(x).results(); }, "body"},
        {"Scan", scan_node,
         "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
         "scan_output_directions"},
    };
}

}  // namespace fusile::onnx
