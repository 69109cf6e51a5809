#include "plan/run_length.hpp"

#include <algorithm>
#include <limits>

#include "base/types/overloaded.hpp"

namespace fusile::runtime {
namespace {

// Starting a command takes a microsecond or two.
constexpr double work_per_command = 1 << 13;
// A region takes as long to capture as this many commands, and has at most three of its own.
constexpr double commands_per_region = 8;
// The host waits between any more, so that it can be interrupted.
constexpr double max_queued_long_passes = 16;

class RunMeter {
public:
    RunMeter(const LoweredPlan& plan, std::span<const std::int64_t> registers)
        : plan_(plan), registers_(registers) {}

    RunLength length() && {
        add(plan_.code, 1);
        if (length_.is_open_ended) length_.work = std::numeric_limits<double>::infinity();
        return length_;
    }

private:
    double product_of(auto... factors) const {
        return (1.0 * ... * static_cast<double>(registers_[factors]));
    }

    double work_of(const BasicLibraryCall<code::Register>& call) const {
        if (const auto* x = std::get_if<BasicMatmulCall<code::Register>>(&call))
            return product_of(x->batches, x->rows, x->columns, x->k);
        if (const auto* x = std::get_if<BasicEliminationCall<code::Register>>(&call))
            return product_of(x->batches, x->order, x->order, x->columns);
        if (const auto* x = std::get_if<BasicAttentionCall<code::Register>>(&call))
            return 2 * product_of(x->batches, x->heads, x->queries, x->keys, x->features);
        const auto& x = std::get<BasicConvCall<code::Register>>(call).shape;
        double work = product_of(x.images, x.groups, x.inputs_per_group, x.outputs_per_group);
        for (const auto& axis : x.axes) work *= product_of(axis.output, axis.window);
        return work;
    }

    void add(const code::Block& block, double passes) {
        const auto add_command = [&](double work) {
            length_.commands += passes;
            length_.repeated_commands += passes - 1;
            length_.work += passes * (work_per_command + work);
        };
        const Overloaded add_action{
            [&](const code::Launch& x) { add_command(product_of(x.work)); },
            [&](const code::Call& x) { add_command(work_of(plan_.calls[x.call])); },
            [&](const code::Factorise& x) {
                length_.needs_host = true;
                add_command(product_of(x.call.batches, x.call.rows, x.call.columns) *
                            std::min(product_of(x.call.rows), product_of(x.call.columns)));
            },
            [&](const code::Communicate&) {
                length_.communicates = true;
                add_command(0);
            },
            [&](const OneOf<code::Clear, code::Copy> auto&) { add_command(0); },
            [](const OneOf<code::Await, code::Swap, code::Reset, code::Increment> auto&) {},
            [&](const code::If& x) {
                add_test(x.condition, passes);
                add(x.then, passes);
                add(x.otherwise, passes);
            },
            [&](const code::While& x) { add_loop(x, passes); }};
        for (const code::Instruction& x : block) std::visit(add_action, x.action);
    }

    void add_test(const code::Condition& condition, double passes) {
        if (slot_for_device(condition)) {
            length_.has_regions = true;
            length_.commands += passes * commands_per_region;
        } else {
            length_.needs_host |= std::holds_alternative<code::IsTrue>(condition);
        }
    }

    void add_loop(const code::While& loop, double passes) {
        const auto* counted = std::get_if<code::IsBelow>(&loop.condition);
        if (counted == nullptr) {
            length_.is_open_ended = true;
            add_test(loop.condition, passes);
            return add(loop.body, passes);
        }
        passes *= product_of(counted->limit);
        if (loop.has_long_passes && passes > max_queued_long_passes)
            length_.is_open_ended = length_.needs_host = true;
        if (passes > 0) add(loop.body, passes);
    }

    const LoweredPlan& plan_;
    std::span<const std::int64_t> registers_;
    RunLength length_;
};

}  // namespace

RunLength measure_run(const LoweredPlan& plan, std::span<const std::int64_t> registers) {
    return RunMeter(plan, registers).length();
}

}  // namespace fusile::runtime
