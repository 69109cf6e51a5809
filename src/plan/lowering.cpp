#include "plan/lowering.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "plan/arena.hpp"
#include "plan/overlap.hpp"

namespace fusile::runtime {
namespace {

using code::Block;
using code::Register;

template <class Instructions, class Visit>
void visit_instructions(Instructions& block, const Visit& visit) {
    for (auto& instruction : block) {
        visit(instruction);
        if (auto* loop = std::get_if<code::While>(&instruction.action))
            visit_instructions(loop->body, visit);
        if (auto* branch = std::get_if<code::If>(&instruction.action)) {
            visit_instructions(branch->then, visit);
            visit_instructions(branch->otherwise, visit);
        }
    }
}

class PlanLowering {
public:
    PlanLowering(const Plan& plan, std::span<const Dim> symbols, const LoweringOptions& options)
        : plan_(plan), options_(options), transfer_ends_(transfer_ends(plan)) {
        lowered_.sizes = sizes::SizeProgram(symbols);
        bool has_calls = false;
        for_each_step(plan.steps,
                      [&](const Step& x) { has_calls |= std::holds_alternative<LibraryStep>(x); });
        if (!options.may_pad_calls || !has_calls) return;
        for (const Dim& symbol : symbols)
            lowered_.padding_limits.push_back(sizes::as_symbol(symbol)->range.max);
    }

    LoweredPlan run() && {
        lowered_.scalar_count = plan_.scalar_count;
        lowered_.first_scalar = lowered_.sizes.reserve(plan_.scalar_count);
        lowered_.status_slot = plan_.status_slot;
        place_slots();
        find_overwritten_inputs();
        if (plan_.status_slot) lowered_.code.push_back({-1, code::Clear{*plan_.status_slot}});
        append(plan_.steps, lowered_.code);
        return std::move(lowered_);
    }

private:
    Register add(const Dim& size) { return lowered_.sizes.add(size); }

    Dim room_for(const Dim& bytes) const {
        return options_.room_for ? options_.room_for(bytes) : bytes;
    }

    void place_slots() {
        const std::vector<Lifetime> lifetimes = lifetimes_of(plan_);
        BufferAssignment buffers =
            assign_buffers(plan_, lifetimes, lowered_.padding_limits.empty());
        lowered_.input_count = plan_.input_count();
        lowered_.first_temporary = buffers.first_temporary;
        for (const int slot : plan_.outputs) lowered_.outputs.push_back(buffers.buffer_of[slot]);
        for (const Alias alias : buffers.aliases) {
            if (options_.sizes_repeat || !plan_.slot_bytes[alias.input].is_symbolic())
                lowered_.aliases.push_back(alias);
        }
        for (std::size_t slot = 0; slot < lifetimes.size(); ++slot)
            lowered_.places.push_back(
                {buffers.buffer_of[slot], add(0), add(plan_.slot_bytes[slot])});

        const bool has_arena = options_.arena_alignment > 0 &&
                               std::ssize(buffers.buffer_bytes) > buffers.first_temporary + 1;
        if (has_arena) buffers.buffer_bytes.resize(buffers.first_temporary);
        for (const Dim& bytes : buffers.buffer_bytes)
            lowered_.buffer_bytes.push_back(add(room_for(bytes)));
        if (has_arena) move_temporaries_to_arena(lifetimes);
    }

    void move_temporaries_to_arena(std::span<const Lifetime> lifetimes) {
        std::vector<LoweredPlan::Place*> places;
        std::vector<Tenant> tenants;
        for (std::size_t slot = 0; slot < lifetimes.size(); ++slot) {
            if (lowered_.places[slot].buffer < lowered_.first_temporary) continue;
            places.push_back(&lowered_.places[slot]);
            Dim bytes = room_for(plan_.slot_bytes[slot]);
            if (example_of(bytes) == 0) bytes += 1;
            tenants.push_back({round_up(bytes, Dim(options_.arena_alignment)), lifetimes[slot]});
        }
        const ArenaLayout arena = lay_out_arena(tenants, lowered_.sizes);
        for (std::size_t i = 0; i < places.size(); ++i) {
            places[i]->buffer = lowered_.first_temporary;
            places[i]->offset = arena.offsets[i];
        }
        lowered_.buffer_bytes.push_back(arena.bytes);
    }

    void find_overwritten_inputs() {
        std::set<int> written;
        for_each_step(plan_.steps, [&](const Step& step) {
            for (const auto [slot, writes] : accesses_of(step)) {
                const int buffer = lowered_.places[slot].buffer;
                if (writes && buffer < lowered_.input_count) written.insert(buffer);
            }
            if (written.empty()) ++lowered_.first_overwriting_step;
        });
        lowered_.overwritten_inputs.assign(written.begin(), written.end());
    }

    Register scalar(int number) {
        if (const auto found = counters_.find(number); found != counters_.end())
            return found->second;
        return number < plan_.scalar_count ? lowered_.first_scalar + number
                                           : add(plan_.literals[number - plan_.scalar_count]);
    }

    void append(const Region& region, Block& block) {
        for (const Step& step : region) {
            const int number = lowered_.step_count++;
            std::visit([&](const auto& any) { append(any, number, block); }, step);
            if (std::erase(in_flight_, number) > 0)
                block.push_back({number, code::Await{static_cast<int>(in_flight_.size())}});
        }
    }

    void append(const LaunchStep& step, int number, Block& block) {
        code::Launch launch{step.kernel, add(step.groups), add(step.work), step.slots,
                            {},          step.pages};
        for (const Dim& argument : step.arguments) launch.arguments.push_back(add(argument));
        for (const ScalarBinding binding : step.scalars)
            launch.arguments[binding.argument] = scalar(binding.scalar);
        block.push_back({number, std::move(launch)});
    }

    void append(const LibraryStep& step, int number, Block& block) {
        auto& calls = lowered_.calls;
        const auto call = map_sizes(step.call, [&](const Dim& size) { return add(size); });
        code::Call action{static_cast<int>(std::ranges::find(calls, call) - calls.begin()),
                          step.inputs};
        if (action.call == std::ssize(calls)) calls.push_back(call);
        action.slots.insert(action.slots.end(), step.outputs.begin(), step.outputs.end());
        block.push_back({number, std::move(action)});
    }

    void append(const FactorStep& step, int number, Block& block) {
        code::Factorise action{map_sizes(step.call, [&](const Dim& size) { return add(size); }),
                               {step.input}};
        action.slots.insert(action.slots.end(), step.outputs.begin(), step.outputs.end());
        block.push_back({number, std::move(action)});
    }

    void append(const CollectiveStep& step, int number, Block& block) {
        const int end = transfer_ends_.at(number);
        if (end > number) in_flight_.push_back(end);
        block.push_back({number, code::Communicate{step, end > number}});
    }

    static void append(const ClearStep& step, int number, Block& block) {
        block.push_back({number, step});
    }

    void append(const BranchStep& step, int number, Block& block) {
        code::If branch{code::IsTrue{step.condition, options_.device_reads_conditions}, {}, {}};
        append(step.if_true, branch.then);
        append(step.if_false, branch.otherwise);
        block.push_back({number, std::move(branch)});
    }

    code::Copy copy_back(LoopStep::Carried value) {
        return {value.current, value.next,
                lowered_.sizes.emit(sizes::Op::min, lowered_.places[value.current].bytes,
                                    lowered_.places[value.next].bytes)};
    }

    void append(const LoopStep& step, int number, Block& block) {
        if (step.condition && !step.counter && options_.device_reads_conditions) {
            append_for_device(step, number, block);
        } else {
            append_for_host(step, number, block);
        }
    }

    // The device cannot make slots trade their memory. So the loop is unrolled by two, and its
    // second pass has the slots the other way round. The values are copied back if that pass does
    // not run. A loop around an unrolled one always copies, so that the code does not double again.
    void append_for_device(const LoopStep& step, int number, Block& block) {
        code::While loop{code::IsTrue{*step.condition, true}, {}};
        const int unrolled_before = unrolled_loops_;
        append(step.body, loop.body);

        Block copies;
        std::vector<int> traded(plan_.slot_bytes.size());
        std::iota(traded.begin(), traded.end(), 0);
        for (const LoopStep::Carried value : step.carried) {
            if (value.current != value.next) copies.push_back({number, copy_back(value)});
            std::swap(traded[value.current], traded[value.next]);
        }
        if (copies.empty() || unrolled_loops_ > unrolled_before) {
            std::ranges::move(copies, std::back_inserter(loop.body));
        } else {
            Region second_pass = step.body;
            for_each_step(second_pass, [&](Step& x) { rename_slots(x, traded); });
            code::If rest{code::IsTrue{traded[*step.condition], true}, {}, std::move(copies)};
            lowered_.step_count = number + 1;
            append(second_pass, rest.then);
            loop.body.push_back({number, std::move(rest)});
            ++unrolled_loops_;
        }
        block.push_back({number, std::move(loop)});
    }

    // The two slots of a carried value trade their memory after each pass. After an odd number of
    // passes they trade once more, and the last value is copied to where the first was.
    void append_for_host(const LoopStep& step, int number, Block& block) {
        const Register counter = lowered_.sizes.reserve(1);
        if (step.counter) counters_[*step.counter] = counter;
        code::While loop{step.condition ? code::Condition(code::IsTrue{*step.condition})
                                        : code::IsBelow{counter, add(step.count)},
                         {},
                         step.has_long_passes};
        code::If restore{code::IsOdd{counter}, {}, {}};
        append(step.body, loop.body);
        for (const auto [current, next] : step.carried) {
            if (current == next) continue;
            loop.body.push_back({number, code::Swap{current, next}});
            restore.then.push_back({number, code::Swap{current, next}});
            restore.then.push_back({number, copy_back({current, next})});
        }
        loop.body.push_back({number, code::Increment{counter}});
        block.push_back({number, code::Reset{counter}});
        block.push_back({number, std::move(loop)});
        if (!restore.then.empty()) block.push_back({number, std::move(restore)});
    }

    const Plan& plan_;
    const LoweringOptions& options_;
    std::map<int, int> transfer_ends_;
    std::vector<int> in_flight_;  // the ends of the transfers that have started
    LoweredPlan lowered_;
    std::map<int, Register> counters_;  // by scalar
    int unrolled_loops_ = 0;
};

}  // namespace

void code::for_each_instruction(const Block& block,
                                const std::function<void(const Instruction&)>& visit) {
    visit_instructions(block, visit);
}

void code::for_each_instruction(Block& block, const std::function<void(Instruction&)>& visit) {
    visit_instructions(block, visit);
}

LoweredPlan lower_plan(const Plan& plan, std::span<const Dim> symbols,
                       const LoweringOptions& options) {
    return PlanLowering(plan, symbols, options).run();
}

}  // namespace fusile::runtime
