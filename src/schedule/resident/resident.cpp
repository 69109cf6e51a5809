#include "schedule/resident/resident.hpp"

#include <algorithm>
#include <numeric>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/memory.hpp"
#include "kernel/dsl/trace.hpp"
#include "schedule/resident/layout.hpp"

namespace fusile::schedule {
namespace resident {
namespace {

using lang::Expr;

// The second half of a buffer starts on a cache line, whatever its dtype.
constexpr std::int64_t half_alignment = 128;

/// Where an array of a phase lies in the resident kernel.
struct Place {
    lang::Array array;
    std::optional<Expr> offset = {};

    Expr index(Expr i) const { return offset ? i + cast(*offset, i.dtype()) : i; }
};

/// What one group of a phase sees.
struct PhaseScope {
    std::vector<Place> arrays;
    std::vector<Expr> arguments;
    Expr group = 0;
    Expr local = 0;
    std::optional<Expr> mask = {};
};

class PhaseCopier final : public lang::Copier {
public:
    PhaseCopier(const ir::Kernel& kernel, const PhaseScope& scope)
        : Copier(kernel), scope_(scope) {}

private:
    void copy(ir::Id id) override {
        const ir::Instruction& x = old()[id];
        if (x.kind == ir::Kind::argument) return define(id, scope_.arguments[x.immediate]);
        if (x.kind == ir::Kind::group_id) return define(id, cast(scope_.group, x.dtype));
        if (x.kind == ir::Kind::local_id) return define(id, cast(scope_.local, x.dtype));
        if (x.kind == ir::Kind::prefetch) return;  // the data is in a cache already
        if (!is_access(x.kind)) return Copier::copy(id);
        const Place& place = scope_.arrays[x.immediate];
        ir::Instruction access = with_new_operands(id);
        access.immediate = place.array.number();
        access.operands[ir::index_operand] = place.index(operand_of(id, ir::index_operand)).id();
        if (scope_.mask)
            access.operands[ir::enabled_operand] =
                (operand_of(id, ir::enabled_operand) && *scope_.mask).id();
        define(id, lang::emit(std::move(access)));
    }

    const PhaseScope& scope_;
};

/// It lives within the trace of the kernel, and adds what the kernel needs to its plan and launch.
class ResidentEmitter {
public:
    ResidentEmitter(const PlannedLoop& loop, const Residency& residency, const Layout& layout,
                    runtime::Plan& plan, runtime::LaunchStep& launch)
        : loop_(loop),
          residency_(residency),
          layout_(layout),
          plan_(plan),
          launch_(launch),
          group_(residency.spans_grid ? lang::group_id(int32) : lang::constant(0, int32)),
          groups_(residency.spans_grid ? lang::group_count(int32) : lang::constant(1, int32)),
          local_(lang::local_id(int32)) {}

    /// Returns the number of barriers across all groups in one pass.
    int run() {
        declare_homes();
        for_each_staged([&](const Storage& x, Expr i) { x.array.store(i, x.slot->load(i)); }, true);
        wait_for_all();
        barriers_ = 0;
        const Expr passes = loop_.count ? emit_counted_loop() : emit_conditional_loop();
        for_each_staged([&](const Storage& x,
                            Expr i) { x.slot->store(i, x.array.load(x.half(passes).index(i))); },
                        false);
        return barriers_;
    }

private:
    struct Storage {
        lang::Array array;
        std::optional<Expr> half_length = {};  // if it has two halves
        std::optional<lang::Array> slot = {};  // if it is staged

        /// The half that holds the value after so many passes.
        Place half(Expr passes) const {
            return half_length ? Place{array, (passes & 1) * *half_length} : Place{array};
        }
    };

    Expr argument(const Dim& value, DType dtype) {
        launch_.arguments.push_back(value);
        return lang::argument(dtype);
    }

    Expr scalar(int number, DType dtype) {
        launch_.scalars.push_back({static_cast<int>(launch_.arguments.size()), number});
        return argument(0, dtype);
    }

    lang::Array bind(int slot, DType dtype, bool is_written) {
        launch_.slots.push_back(slot);
        launch_.writes.push_back(is_written);
        return lang::Array({.dtype = dtype,
                            .space = is_written ? ir::Space::output : ir::Space::input,
                            .coherent = is_written});
    }

    lang::Array bind_new_slot(const Dim& length, DType dtype) {
        plan_.slot_bytes.push_back(length * bytes_of(dtype));
        return bind(static_cast<int>(plan_.slot_bytes.size()) - 1, dtype, true);
    }

    Storage declare(int slot, const Home& home) {
        if (!home.is_shared() && !home.is_double_buffered)
            return {bind(slot, home.dtype, home.is_written)};
        const Dim half =
            home.is_shared() ? home.shared_length : round_up(home.length, half_alignment);
        Storage storage{home.is_shared()
                            ? lang::shared_array(home.dtype, home.halves() * home.shared_length)
                            : bind_new_slot(2 * half, home.dtype)};
        if (home.is_double_buffered)
            storage.half_length = home.is_shared() ? lang::constant(home.shared_length, int32)
                                                   : argument(half, int32);
        if (home.is_staged()) storage.slot = bind(slot, home.dtype, true);
        return storage;
    }

    void declare_homes() {
        for (const auto& [slot, home] : layout_.homes) storage_.emplace(slot, declare(slot, home));
        if (!residency_.spans_grid) return;
        barrier_words_ = bind_new_slot(1, uint32).number();
        plan_.steps.emplace_back(runtime::ClearStep{launch_.slots.back()});
    }

    // Each group fills its own shared memory. All other copying is divided among the groups.
    void for_each_staged(const std::function<void(const Storage&, Expr)>& copy,
                         bool is_copying_in) {
        const int size = layout_.group_size;
        for (const auto& entry : layout_.homes) {
            const Home& home = entry.second;
            if (!home.is_staged()) continue;
            const bool is_alone = is_copying_in && home.is_shared();
            const Expr first = is_alone ? local_ : group_ * size + local_;
            const Expr length = argument(home.length, int32);
            lang::loop(first, length, is_alone ? Expr(size) : groups_ * size,
                       [&](Expr i) { copy(storage_.at(entry.first), i); });
        }
    }

    // These two return the number of passes that they ran.
    Expr emit_counted_loop() {
        const std::int64_t most = residency_.passes_per_launch;
        const Expr first =
            scalar(loop_.counter.value_or(runtime::LoopStep::unnamed_counter), int64) * most;
        const Expr passes = cast(minimum(argument(*loop_.count, int64) - first, most), int32);
        lang::loop(0, passes, 1, [&](Expr pass) { emit_pass(pass, first + cast(pass, int64)); });
        return passes;
    }

    Expr emit_conditional_loop() {
        const auto holds_after = [&](Expr passes) {
            const Place condition = storage_.at(0).half(passes);
            return condition.array.load(condition.index(lang::constant(0, int32)));
        };
        const lang::Variable done(lang::constant(0, int32));
        const lang::Variable running(holds_after(done.get()));
        lang::repeat(running, [&] {
            const Expr pass = done.get();
            order_after_hazards(std::vector{runtime::Access{0, false}});
            emit_pass(pass, pass);
            const Expr passes = pass + 1;
            done.set(passes);
            const Expr holds = holds_after(passes);
            running.set(holds && passes < residency_.passes_per_launch);
        });
        return done.get();
    }

    void emit_pass(Expr pass, Expr counter) {
        for (const Phase& phase : layout_.phases) {
            order_after_hazards(accesses_of(phase.launch));
            emit_phase(phase, scope_of(phase, pass, counter));
        }
        wait_for_all();
    }

    PhaseScope scope_of(const Phase& phase, Expr pass, Expr counter) {
        PhaseScope scope;
        for (auto slot = phase.launch.slots.begin(); const ir::Array& array : phase.kernel.arrays) {
            if (!is_buffer(array.space)) {
                scope.arrays.push_back({lang::Array(array)});
                continue;
            }
            const int owner = layout_.owner_of(*slot);
            scope.arrays.push_back(storage_.at(owner).half(owner == *slot++ ? pass : pass + 1));
        }
        for (int number = 0; const DType dtype : phase.kernel.arguments) {
            const auto bound =
                std::ranges::find(phase.launch.scalars, number, &runtime::ScalarBinding::argument);
            scope.arguments.push_back(bound == phase.launch.scalars.end()
                                          ? argument(phase.launch.arguments[number], dtype)
                                      : bound->scalar == loop_.counter
                                          ? cast(counter, dtype)
                                          : scalar(bound->scalar, dtype));
            ++number;
        }
        return scope;
    }

    void emit_phase(const Phase& phase, PhaseScope scope) {
        const int size = phase.kernel.group_size;
        scope.local = phase.fit == Phase::Fit::exact ? local_ : local_ % size;
        if (phase.fit == Phase::Fit::masked) scope.mask = local_ < size;
        const auto emit_group = [&](Expr group) {
            scope.group = group;
            PhaseCopier(phase.kernel, scope).copy_block(phase.kernel.body);
        };
        if (phase.is_replicated) {
            const auto emit_only_group = [&] { emit_group(lang::constant(0, int32)); };
            return phase.fit == Phase::Fit::packed ? lang::when(local_ < size, emit_only_group)
                                                   : emit_only_group();
        }
        const int abreast = phase.fit == Phase::Fit::packed ? layout_.group_size / size : 1;
        const Expr first = abreast > 1 ? group_ * abreast + local_ / size : group_;
        const Expr groups = argument(phase.launch.groups, int32);
        lang::loop(first, groups, groups_ * abreast, [&](Expr group) {
            emit_group(group);
            if (ir::shared_bytes(phase.kernel) > 0) lang::barrier();  // the next group reuses it
        });
    }

    // Adds the weakest barrier that orders these accesses after those that they conflict with.
    void order_after_hazards(const std::vector<runtime::Access>& accesses) {
        const auto is_shared = [&](runtime::Access x) {
            return layout_.home_of(x.slot).is_shared();
        };
        std::vector<runtime::Access> hazards;
        std::ranges::copy_if(accesses, std::back_inserter(hazards), [&](runtime::Access x) {
            return x.slot != plan_.status_slot &&
                   std::ranges::any_of(unordered_, [&](runtime::Access earlier) {
                       return earlier.slot == x.slot && (earlier.writes || x.writes);
                   });
        });
        if (!hazards.empty() && residency_.spans_grid && std::ranges::all_of(hazards, is_shared)) {
            lang::barrier();
            std::erase_if(unordered_, is_shared);
        } else if (!hazards.empty()) {
            wait_for_all();
        }
        unordered_.insert(unordered_.end(), accesses.begin(), accesses.end());
    }

    void wait_for_all() {
        residency_.spans_grid ? lang::grid_barrier(barrier_words_) : lang::barrier();
        unordered_.clear();
        ++barriers_;
    }

    const PlannedLoop& loop_;
    const Residency& residency_;
    const Layout& layout_;
    runtime::Plan& plan_;
    runtime::LaunchStep& launch_;
    Expr group_;
    Expr groups_;
    Expr local_;
    std::map<int, Storage> storage_;  // by slot
    std::uint64_t barrier_words_ = 0;
    std::vector<runtime::Access> unordered_;  // those that no barrier has followed yet
    int barriers_ = 0;
};

StepReport report_on(const PlannedLoop& loop, const Residency& residency, const Layout& layout,
                     int barriers, const Estimate& passes) {
    StepReport whole;
    whole.kernel.name = loop.name;
    whole.kernel.schedule = residency.spans_grid ? "resident grid" : "resident group";
    whole.layout = {"{} group{s} of {}, up to {} passes a launch, {} barrier{s} a pass",
                    {residency.groups, layout.group_size, residency.passes_per_launch, barriers}};
    whole.transforms = {"resident({} group{s}, {} passes)",
                        {residency.groups, residency.passes_per_launch}};
    for (int number = 0; const StepReport& part : loop.body.reports) {
        const bool is_replicated = layout.phases[number++].is_replicated && residency.spans_grid;
        whole.layout += fmt::format("; phase {}, {}{}: ", number, part.kernel.schedule,
                                    is_replicated ? " in every group" : "");
        whole.layout += part.layout;
        whole.transforms += fmt::format("; phase {}: ", number);
        whole.transforms += part.transforms;
        std::ranges::copy(part.kernel.ops, std::back_inserter(whole.kernel.ops));
        std::ranges::copy(part.kernel.reasons, std::back_inserter(whole.kernel.reasons));
        whole.bytes_read += passes * part.bytes_read;
        whole.bytes_written += passes * part.bytes_written;
        whole.flops += passes * part.flops;
        whole.kernel.line = part.kernel.line;
    }
    return whole;
}

}  // namespace
}  // namespace resident

std::optional<Draft> make_resident(const PlannedLoop& loop, const Residency& residency,
                                   const Target& target) {
    const Features& has = target.features;
    if (target.processor != Processor::gpu || target.limits_loops() ||
        (residency.spans_grid && !has.grid_barriers) ||
        (!loop.count && (!has.barriers_in_data_loops || loop.counter)))
        return std::nullopt;
    // A narrow element would take an atomic for each access in a buffer, and a word in shared
    // memory.
    const auto has_narrow_array = [](const ir::Kernel& kernel) {
        return std::ranges::any_of(kernel.arrays,
                                   [](const ir::Array& x) { return itemsize(x.dtype) < 4; });
    };
    if (!has.narrow_integers && std::ranges::any_of(loop.body.kernels, has_narrow_array))
        return std::nullopt;
    const std::optional<resident::Layout> layout = resident::lay_out(loop, residency, target);
    if (!layout) return std::nullopt;

    Draft draft;
    runtime::Plan& plan = draft.plan = loop.body.plan;
    plan.steps.clear();
    std::iota(plan.outputs.begin(), plan.outputs.end(), 0);
    runtime::LaunchStep launch;
    int barriers = 0;
    ir::Kernel kernel = lang::trace_kernel(loop.name, layout->group_size, [&] {
        barriers = resident::ResidentEmitter(loop, residency, *layout, plan, launch).run();
    });
    if (std::ssize(launch.slots) > target.max_buffers ||
        std::ssize(launch.arguments) > target.max_arguments)
        return std::nullopt;
    kernel.float_mode = loop.body.kernels[0].float_mode;

    const Dim passes = loop.count ? Dim::min(*loop.count, residency.passes_per_launch) : 1;
    Estimate work = 0;
    for (const resident::Phase& phase : layout->phases) work += phase.launch.work;
    launch.groups = residency.spans_grid ? residency.groups : 1;
    launch.work = (work * passes).truncated();
    plan.steps.emplace_back(std::move(launch));
    draft.kernels.push_back(std::move(kernel));
    draft.reports.push_back(resident::report_on(loop, residency, *layout, barriers, passes));
    return draft;
}

}  // namespace fusile::schedule
