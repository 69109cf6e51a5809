#include "schedule/stencil/fusion.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fusile/interrupts.hpp>

#include "schedule/cost/model.hpp"
#include "schedule/policy/policy.hpp"
#include "schedule/stencil/builder.hpp"
#include "schedule/stencil/cost.hpp"
#include "schedule/stencil/policy.hpp"

namespace fusile::stencil {
namespace {

using graph::is;
using graph::Program;
using graph::ValueId;
using schedule::FusedGroup;

// Longer runs would pass the builder's limit on funcs.
constexpr int max_groups_in_run = 24;
// Below this, a pipeline takes longer to schedule and to compile than it can soon repay.
constexpr double min_points = 1 << 12;
// The estimates are rough, so a pipeline has to cost clearly less than the nests that it replaces.
constexpr double max_cost_ratio = 0.9;
// A single nest peels its borders too, and its estimate counts guards that its interior lacks.
constexpr double max_cost_ratio_of_jam = 0.5;
// Nests that do no more than this share of another's work are strips of its border.
constexpr double max_share_of_strips = 0.125;
// A nest that costs more than this for each point has inlined stages, which are worth keeping.
constexpr double max_cost_of_one_stencil = 96;
// A pipeline whose halos add no more than this is not worth cutting.
constexpr double tolerated_overhead = 1.3;

bool reads_at_offsets(const graph::Operation& operation) {
    return is<graph::Slice, graph::Pad, graph::Concat>(operation.primitive);
}

Dims long_axes(Dims shape) {
    std::erase_if(shape, [](const Dim& extent) { return known_equal(extent, 1); });
    return shape;
}

// A kernel has one float mode.
bool rounds_alike(const Program& program, const std::vector<int>& operations) {
    const Numerics* first = nullptr;
    for (const int number : operations) {
        const graph::Operation& operation = program.operations[number];
        if (!is<graph::Elementwise, graph::Map>(operation.primitive)) continue;
        if (first == nullptr) first = &operation.origin.numerics;
        if (!operation.origin.numerics.rounds_like(*first)) return false;
    }
    return true;
}

Estimate time_as_nests(std::span<const FusedGroup> groups, const Target& target) {
    Estimate time = 0;
    for (const FusedGroup& group : groups) {
        const loops::Nest& nest = group.built.nest;
        time += schedule::estimate_time(nest, schedule::choose_schedule(nest, target), target);
    }
    return time;
}

struct Candidate {
    BuiltPipeline built;
    Choice choice;
    /// The nests that have to run first, to store values that it cannot see through.
    std::vector<FusedGroup> prologue = {};

    Estimate time(const Target& target) const {
        return estimate_time(built.pipeline, choice.cost, target) + time_as_nests(prologue, target);
    }

    FusedGroup as_group(std::map<ValueId, std::string> reasons) const {
        FusedGroup group{{{}, built.operations}, std::move(reasons)};
        group.built.nest.buffers = built.pipeline.buffers;
        return group;
    }

    std::shared_ptr<ScheduledPipeline> scheduled() const {
        const Estimate work =
            Estimate(element_count(built.pipeline.extents)) * choice.cost.additions;
        return std::make_shared<ScheduledPipeline>(
            ScheduledPipeline{built.pipeline, choice.schedule, work});
    }
};

std::optional<Candidate> find_candidate(const PipelineRequest& request, const Dim& steps,
                                        const Target& target) {
    InterruptScope::poll();
    std::optional<BuiltPipeline> built = build_pipeline(request, target);
    if (!built || !rounds_alike(request.program, built->operations)) return std::nullopt;
    const Pipeline& pipeline = built->pipeline;
    if (!pipeline.is_time_loop() && Estimate(element_count(pipeline.extents)) < min_points)
        return std::nullopt;
    std::optional<Choice> choice = choose_schedule(pipeline, steps, target);
    if (!choice) return std::nullopt;
    return Candidate{std::move(*built), std::move(*choice)};
}

class RunFuser {
public:
    RunFuser(std::vector<FusedGroup> groups, const Program& program, const Target& target,
             bool ignores_cost)
        : groups_(std::move(groups)),
          program_(program),
          target_(target),
          ignores_cost_(ignores_cost),
          last_reader_(program.values.size(), none) {
        for (int group = 0; group < std::ssize(groups_); ++group) {
            for (const NestBuffer& buffer : buffers_of(group)) {
                if (!buffer.is_written) last_reader_[buffer.value] = group;
            }
        }
        // An update needs its base in memory, though its kernel does not read it.
        for (ValueId value = 0; value < std::ssize(last_reader_); ++value) {
            if (program.overwriter_of(value))
                last_reader_[value] = static_cast<int>(groups_.size());
        }
        for (const ValueId output : program.outputs)
            last_reader_[program.before_reshapes(output)] = static_cast<int>(groups_.size());
    }

    std::vector<FusedGroup> run() && {
        std::vector<FusedGroup> fused;
        for (int first = 0; first < std::ssize(groups_);) {
            auto [end, candidate] = best_run_from(first);
            std::map<ValueId, std::string> reasons;
            for (int group = first; candidate && group < end; ++group)
                reasons.merge(groups_[group].reasons);
            if (candidate) std::ranges::move(candidate->prologue, std::back_inserter(fused));
            fused.push_back(candidate ? candidate->as_group(std::move(reasons))
                                      : std::move(groups_[first]));
            if (candidate) fused.back().pipeline = candidate->scheduled();
            first = end;
        }
        return fused;
    }

private:
    const std::vector<NestBuffer>& buffers_of(int group) const {
        return groups_[group].built.nest.buffers;
    }

    bool is_elementwise(int group) const {
        const auto may_join = [&](int number) {
            const graph::Primitive& primitive = program_.operations[number].primitive;
            return !is_in_memory(primitive) && !is<graph::Reduce, graph::Gather>(primitive);
        };
        return std::ranges::all_of(groups_[group].built.operations, may_join);
    }

    // The end of the longest run in which each group shares a tensor with an earlier one.
    int end_of_run(int first) const {
        std::set<ValueId> touched;
        const auto is_touched = [&](const NestBuffer& x) { return touched.contains(x.value); };
        int end = first;
        for (; end < std::min<int>(first + max_groups_in_run, groups_.size()); ++end) {
            if (!is_elementwise(end)) break;
            if (end > first && std::ranges::none_of(buffers_of(end), is_touched)) break;
            for (const NestBuffer& buffer : buffers_of(end)) touched.insert(buffer.value);
        }
        return end;
    }

    std::optional<Candidate> candidate_for(int first, int end) const {
        std::vector<ValueId> stored;
        std::set<ValueId> written;
        std::set<ValueId> loaded;
        std::ptrdiff_t offsets = 0;
        for (int group = first; group < end; ++group) {
            for (const auto& buffer : buffers_of(group)) {
                if (buffer.is_written && last_reader_[buffer.value] >= end)
                    stored.push_back(buffer.value);
                if (buffer.is_written) written.insert(buffer.value);
                if (!written.contains(buffer.value)) loaded.insert(buffer.value);
            }
            offsets += std::ranges::count_if(groups_[group].built.operations, [&](int number) {
                return reads_at_offsets(program_.operations[number]);
            });
        }
        if (offsets < 2 || stored.empty()) return std::nullopt;
        const auto is_loaded = [&](ValueId value) { return loaded.contains(value); };
        std::optional<Candidate> direct = find_candidate({program_, stored, is_loaded}, 1, target_);
        return direct ? direct : candidate_after_reshapes(std::move(stored), loaded, written);
    }

    // A reshape that regroups axes, as in upsampling, hides the offsets behind it. So it is stored.
    std::optional<Candidate> candidate_after_reshapes(std::vector<ValueId> stored,
                                                      const std::set<ValueId>& loaded,
                                                      const std::set<ValueId>& written) const {
        const auto is_obstacle = [&](ValueId value) {
            const ValueId source = program_.before_reshapes(value);
            return source != value && !loaded.contains(source) &&
                   !known_equal(long_axes(program_.type(source).shape),
                                long_axes(program_.type(value).shape));
        };
        const auto is_loaded = [&](ValueId x) { return loaded.contains(x) || is_obstacle(x); };
        auto candidate = find_candidate({program_, std::move(stored), is_loaded}, 1, target_);
        if (!candidate) return std::nullopt;
        const auto has_loaded_result = [&](int number) {
            const graph::Operation& operation = program_.operations[number];
            const auto result = loaded.lower_bound(operation.first_result);
            return written.contains(operation.first_result) ||
                   (result != loaded.end() &&
                    *result < operation.first_result + operation.result_count);
        };
        const auto is_made_in_run = [&](const NestBuffer& x) { return written.contains(x.value); };
        for (const NestBuffer& buffer : candidate->built.pipeline.buffers) {
            if (buffer.is_written || loaded.contains(buffer.value)) continue;
            const std::vector roots = {program_.values[buffer.value].operation};
            const std::vector values = {buffer.value};
            auto built =
                schedule::build_nest({program_, roots, values, has_loaded_result}, target_);
            auto* nest = std::get_if<schedule::BuiltNest>(&built);
            if (nest == nullptr || std::ranges::any_of(nest->nest.buffers, is_made_in_run) ||
                !rounds_alike(program_, nest->operations))
                return std::nullopt;
            candidate->prologue.push_back(
                {std::move(*nest), {{buffer.value, "a stencil reads it along other axes"}}});
        }
        return candidate;
    }

    // Tries the longest run, and shorter ones while its halos cost much. Returns the run's end.
    std::pair<int, std::optional<Candidate>> best_run_from(int first) const {
        std::pair<int, std::optional<Candidate>> best = {first + 1, std::nullopt};
        Estimate best_ratio = max_cost_ratio;
        for (int end = end_of_run(first); end > first; --end) {
            std::optional<Candidate> candidate = candidate_for(first, end);
            if (!candidate) continue;
            if (ignores_cost_) return {end, std::move(candidate)};
            const bool is_lean = candidate->choice.overhead <= tolerated_overhead;
            const Estimate ratio =
                candidate->time(target_) /
                time_as_nests(std::span(groups_).subspan(first, end - first), target_);
            const bool has_only_jam = end == first + 1 && candidate->choice.schedule.stages.empty();
            if (ratio < best_ratio && (!(has_only_jam || is_one_peeled_nest(first, end)) ||
                                       ratio < max_cost_ratio_of_jam)) {
                best_ratio = ratio;
                best = {end, std::move(candidate)};
                if (is_lean) break;
            }
            end -= (end - first) / 4;
        }
        return best;
    }

    // Whether the run is one nest whose border a CPU peels, perhaps after a few strips of border.
    bool is_one_peeled_nest(int first, int end) const {
        const loops::Nest& last = groups_[end - 1].built.nest;
        Estimate before = 0;
        for (int group = first; group < end - 1; ++group)
            before += groups_[group].built.nest.work();
        return target_.processor == Processor::cpu && last.has(loops::Term::Kind::inside) &&
               last.cost_of_terms() <= max_cost_of_one_stencil &&
               before <= max_share_of_strips * last.work();
    }

    std::vector<FusedGroup> groups_;
    const Program& program_;
    const Target& target_;
    bool ignores_cost_;
    std::vector<int> last_reader_;  // by value: a group, or their count if it must stay
};

std::shared_ptr<ScheduledPipeline> tile_time(const graph::Control& loop, const Target& target,
                                             bool ignores_cost) {
    const Program& body = *loop.bodies.front();
    const auto is_counter = [](const graph::Operation& operation) {
        const auto* constant = std::get_if<graph::Constant>(&operation.primitive);
        return constant != nullptr && constant->argument;
    };
    if (loop.kind != graph::Control::Kind::counted || loop.carried != std::ssize(body.outputs) ||
        body.check_count > 0 || body.communicates ||
        std::ranges::none_of(body.operations, reads_at_offsets))
        return nullptr;

    PipelineRequest request{
        body, {}, [&](ValueId value) { return is<graph::Input>(body.producer(value).primitive); }};
    std::map<ValueId, std::string> reasons;
    std::vector<ValueId> carried(loop.carried);
    std::iota(carried.begin(), carried.end(), 0);
    std::ranges::stable_partition(
        carried, [&](ValueId input) { return !known_equal(body.type(input).size(), 1); });
    for (const ValueId input : carried) {
        const ValueId output = body.outputs[input];
        if (body.before_reshapes(output) == input) continue;
        request.stored.push_back(output);
        request.states.push_back(input);
        reasons[output] = "it is the loop's state";
    }
    if (request.stored.empty()) return nullptr;
    std::optional<Candidate> candidate = find_candidate(request, loop.count, target);
    if (!candidate || std::ranges::any_of(candidate->built.operations, [&](int number) {
            return is_counter(body.operations[number]);
        }))
        return nullptr;

    const Estimate plain_step = time_as_nests(schedule::fuse(body, target, {}), target);
    if (!ignores_cost && candidate->time(target) >
                             max_cost_ratio * plain_step * Dim(candidate->choice.schedule.steps))
        return nullptr;
    std::shared_ptr<ScheduledPipeline> scheduled = candidate->scheduled();
    scheduled->step = candidate->as_group(std::move(reasons));
    return scheduled;
}

// A loop's state starts as a copy, since loops overwrite it. Time tiles write elsewhere, so they
// read the original if it is in memory and nothing else overwrites it.
void skip_copy_of_state(ValueId& state, std::vector<FusedGroup>& groups, const Program& program) {
    if (!is<graph::Copy>(program.producer(state).primitive)) return;
    const ValueId source = program.before_reshapes(program.producer(state).operands[0]);
    const auto only_copies = [&](const FusedGroup& group) {
        const std::vector<NestBuffer>& buffers = group.built.nest.buffers;
        return buffers.size() == 2 &&
               std::ranges::count(buffers, source, &NestBuffer::value) == 1 &&
               std::ranges::any_of(buffers, [&](const NestBuffer& buffer) {
                   return buffer.is_written && buffer.value == state;
               });
    };
    if (program.overwriter_of(source) || std::erase_if(groups, only_copies) == 0) return;
    for (FusedGroup& group : groups) {
        for (NestBuffer& buffer : group.built.nest.buffers) {
            if (buffer.value == state) buffer.value = source;
        }
    }
    state = source;
}

void tile_time_of_loops(std::vector<FusedGroup>& groups, const Program& program,
                        const Target& target, bool ignores_cost) {
    std::vector<std::shared_ptr<ScheduledPipeline>> tiled;
    for (FusedGroup& group : groups) {
        const graph::Operation& last = program.operations[group.built.operations.back()];
        const auto* loop = std::get_if<graph::Control>(&last.primitive);
        std::shared_ptr<ScheduledPipeline> scheduled =
            loop ? tile_time(*loop, target, ignores_cost) : nullptr;
        if (!scheduled) continue;
        scheduled->initial = last.operands;
        group.pipeline = tiled.emplace_back(std::move(scheduled));
    }
    for (const auto& scheduled : tiled) {
        const Pipeline& pipeline = scheduled->pipeline;
        for (const Store& store : pipeline.stores) {
            const ValueId input = pipeline.buffers[pipeline.funcs[store.state].place.buffer].value;
            skip_copy_of_state(scheduled->initial[input], groups, program);
        }
    }
}

}  // namespace

std::vector<FusedGroup> fuse_pipelines(std::vector<FusedGroup> groups, const Program& program,
                                       const Target& target, bool ignores_cost) {
    tile_time_of_loops(groups, program, target, ignores_cost);
    if (std::ranges::count_if(program.operations, reads_at_offsets) < 2) return groups;
    return RunFuser(std::move(groups), program, target, ignores_cost).run();
}

}  // namespace fusile::stencil
