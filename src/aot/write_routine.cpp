// A Plan's steps as statements, so that nothing is interpreted at run time.

#include <algorithm>

#include "aot/writers.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "plan/plan_analysis.hpp"

namespace fusile::aot {
namespace {

constexpr std::int64_t cache_line = 64;

class RoutineWriter {
public:
    RoutineWriter(LineWriter& out, const Variant& variant, const Routine& routine)
        : out_(out),
          variant_(variant),
          routine_(routine),
          plan_(routine.plan),
          is_script_(variant.platform == Platform::web),
          offsets_(workspace_offsets(routine)) {}

    void write() {
        out_.line("{} = {};", is_script_ ? "const slot" : "void* slot[]",
                  list(routine_.homes, [&](Home home) { return address(home); }));
        const bool is_recorded = recording_size(variant_, routine_)[0] > 0;
        if (is_recorded)
            out_.line("run.begin_recording({});", &routine_ - variant_.routines.data());
        write_steps(0, static_cast<int>(plan_.steps.size()));
        for (const auto [state, next] : routine_.new_states) write_copy(state, next);
        if (is_recorded) out_.line("run.end_recording();");
        if (const auto status = plan_.status_slot)
            out_.line("{}run.check_indices(slot[{}], {});", waiting(), *status,
                      plan_.slot_bytes[*status]);
    }

private:
    template <class Range, class Text>
    std::string list(const Range& items, const Text& text) const {
        return (is_script_ ? '[' : '{') + listed(items, text) + (is_script_ ? ']' : '}');
    }

    const char* waiting() const { return is_script_ ? "await " : ""; }

    std::string address(Home home) const {
        const bool is_cpu = variant_.platform == Platform::cpu;
        if (home.kind == Home::Kind::port) return fmt::format("given[{}]", home.number);
        if (home.kind == Home::Kind::temporary)
            return fmt::format("run.temporary({})", is_cpu ? offsets_[home.number] : home.number);
        return is_cpu ? fmt::format("embedded({})", variant_.constants[home.number].offset)
                      : fmt::format("run.constant({})", home.number);
    }

    void write_steps(int begin, int end) {
        for (int place = begin; place < end;)
            place += 1 + std::visit([&](const auto& step) { return write(step, place); },
                                    plan_.steps[place]);
    }

    void write_copy(int to, int from) {
        out_.line("run.copy(slot[{}], slot[{}], {});", to, from,
                  std::min(plan_.slot_bytes[to], plan_.slot_bytes[from]));
    }

    // Each returns how many of the next steps were its own.
    int write(const runtime::LaunchStep& step, int /*place*/) {
        const std::string what =
            variant_.platform == Platform::cpu
                ? fmt::format("{}, {}, {}", variant_.kernels[step.kernel].binary.entry, step.groups,
                              step.work)
                : fmt::format("{}, {}", step.kernel, step.groups);
        out_.line("run.launch({}, {}, {});", what,
                  list(step.slots, [](int slot) { return fmt::format("slot[{}]", slot); }),
                  list(step.scalars, [&](auto bound) { return counters_.at(bound.scalar); }));
        return 0;
    }

    int write(const runtime::ClearStep& step, int /*place*/) {
        out_.line("run.clear(slot[{}], {});", step.slot, plan_.slot_bytes[step.slot]);
        return 0;
    }

    int write(const runtime::BranchStep& step, int place) {
        const int middle = place + 1 + step.if_true;
        out_.line("if ({}run.is_true(slot[{}])) {{", waiting(), step.condition);
        out_.indented([&] { write_steps(place + 1, middle); });
        out_.line("}} else {{");
        out_.indented([&] { write_steps(middle, middle + step.if_false); });
        out_.line("}}");
        return step.if_true + step.if_false;
    }

    // The two slots of a carried value trade their memory after each pass, and the last value is
    // brought back to where the first was.
    int write(const runtime::LoopStep& step, int place) {
        const std::string pass = counters_[step.counter] = fmt::format("pass_{}", place);
        auto moving = step.carried;
        std::erase_if(moving, [](const auto& slots) { return slots[0] == slots[1]; });
        const auto trade = [&] {
            for (const auto [now, next] : moving) out_.line("run.trade(slot, {}, {});", now, next);
        };
        out_.line("{} {} = 0;", is_script_ ? "let" : "std::uint64_t", pass);
        out_.line("for (; {}; ++{}) {{",
                  step.condition >= 0
                      ? fmt::format("{}run.is_true(slot[{}])", waiting(), step.condition)
                      : fmt::format("{} < {}", pass, step.count),
                  pass);
        out_.indented([&] {
            write_steps(place + 1, place + 1 + step.length);
            trade();
        });
        out_.line("}}");
        out_.line("if ({} % 2 == 1) {{", pass);
        out_.indented([&] {
            trade();
            for (const auto [now, next] : moving) write_copy(now, next);
        });
        out_.line("}}");
        return step.length;
    }

    static int write(const auto& /*step*/, int /*place*/) {
        internal_error("a compiled graph calls a library");
    }

    LineWriter& out_;
    const Variant& variant_;
    const Routine& routine_;
    const runtime::Plan& plan_;
    bool is_script_;
    std::vector<std::int64_t> offsets_;
    std::map<int, std::string> counters_;  // by scalar
};

}  // namespace

std::vector<std::int64_t> workspace_offsets(const Routine& routine) {
    std::vector<std::int64_t> offsets = {0};
    for (const std::int64_t bytes : routine.temporaries)
        offsets.push_back(offsets.back() + round_up(bytes, cache_line));
    return offsets;
}

std::array<std::size_t, 4> recording_size(const Variant& variant, const Routine& routine) {
    constexpr double max_recorded_commands = 4096;
    double commands = runtime::count_commands(routine.plan) + std::ssize(routine.new_states);
    std::size_t buffers = 2;
    std::size_t arguments = 0;
    for (const runtime::Step& step : routine.plan.steps) {
        if (const auto* loop = std::get_if<runtime::LoopStep>(&step))
            commands += std::ssize(loop->carried);
        if (const auto* launch = std::get_if<runtime::LaunchStep>(&step)) {
            buffers = std::max(buffers, launch->slots.size());
            arguments = std::max(arguments, launch->scalars.size());
        }
    }
    if (variant.platform != Platform::cuda || commands < 2 || commands > max_recorded_commands)
        return {};
    const auto count = static_cast<std::size_t>(commands);
    return {count, count * buffers, count * arguments, 0};
}

Needs needs_of(const Model& model, std::size_t graph) {
    std::int64_t temporaries = 0;
    std::int64_t shared = 0;
    for (const Variant& variant : model.variants) {
        if (variant.platform != Platform::cpu) continue;
        temporaries = std::max(temporaries, workspace_offsets(variant.routines[graph]).back());
        for (const runtime::Step& step : variant.routines[graph].plan.steps) {
            if (const auto* launch = std::get_if<runtime::LaunchStep>(&step))
                shared = std::max(shared, variant.kernels[launch->kernel].binary.shared_bytes);
        }
    }
    // A workspace may start anywhere, and its use starts at the next line.
    return {temporaries + shared > 0 ? temporaries + shared + cache_line : 0, shared};
}

void write_routine(LineWriter& out, const Variant& variant, const Routine& routine) {
    RoutineWriter(out, variant, routine).write();
}

}  // namespace fusile::aot
