// It is a hill climb: each round times the neighbours of the best schedule so far, on buffers of
// zeros.

#include "schedule/search.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include <fusile/interrupts.hpp>

#include "base/types/lru_cache.hpp"
#include "compile/device_context.hpp"
#include "compile/disk_cache.hpp"
#include "kernel/ir/encoding.hpp"
#include "loops/factor.hpp"
#include "loops/legality.hpp"
#include "loops/lower/lower.hpp"
#include "loops/neighbours.hpp"
#include "runtime/buffer.hpp"
#include "schedule/policy/policy.hpp"

namespace fusile::schedule {
namespace {

constexpr int max_rounds = 6;
// A neighbour wins only if it takes at most this share of the time, since less may be noise.
constexpr double winning_share = 0.95;
// A sample is enough launches to take this long, which hides the cost of reading the clock.
constexpr double seconds_per_sample = 1e-3;
constexpr int max_launches_per_sample = 100;
constexpr int samples_of_a_trial = 5;
// A float sum may have a chain of this many steps, or as many as the usual schedule's.
constexpr std::int64_t short_chain = 64;
constexpr std::size_t walks_in_memory = 4096;

// For each round, the number of the neighbour that won it.
using Walk = std::string;

// Zeros would not show its speed, and might keep a user's loop from ending.
bool depends_on_data(const Nest& nest) {
    return std::ranges::any_of(nest.terms, [](const Term& term) {
        const auto& function = term.combiner ? term.combiner->function : term.function;
        return term.kind == Term::Kind::position || (function && function->has_loops);
    });
}

// The most steps that one thread adds in sequence, on which a float sum's error depends.
Estimate longest_chain(const Schedule& schedule) {
    const LoopMapping& row = schedule[reduced];
    const Dim in_a_run = ceil_div(Dim::min(row.run, row.split.inner), row.threads * row.unroll);
    return schedule.has<Interchange>() ? in_a_run * schedule.units_per_chunk()
                                       : in_a_run + schedule.units_per_chunk();
}

class Search {
public:
    Search(const Nest& nest, Schedule usual, const Target& target, Device device)
        : nest_(nest), usual_(std::move(usual)), target_(target), context_(context_of(device)) {
        for (const Term& term : nest.terms) {
            numbering_.scalars.resize(
                std::max<std::size_t>(numbering_.scalars.size(), term.operation + 1));
        }
        for (const NestBuffer& buffer : nest.buffers)
            first_temporary_ = std::max(first_temporary_, buffer.value + 1);
    }

    Schedule run() {
        static auto& walks = *new LruCache<Walk>(walks_in_memory);
        const Digest key = key_of_walk();
        if (const auto known = walks.find(key)) return end_of(*known);
        const auto disk = compile::DiskCache::from_environment();
        std::optional<Walk> walk = disk ? disk->find(key) : std::nullopt;
        if (!walk) {
            walk = climb();
            if (disk) disk->insert(key, *walk);
        }
        return end_of(*walks.insert(key, *walk));
    }

private:
    struct Trial {
        std::vector<ir::Kernel> kernels;
        std::vector<runtime::LaunchStep> launches;
        std::vector<std::vector<NestBuffer>> buffers;
    };

    std::vector<Schedule> candidates_near(const Schedule& schedule) const {
        std::vector<Schedule> all = neighbours(nest_, schedule, target_);
        const Estimate limit = Estimate::max(longest_chain(usual_), short_chain);
        std::erase_if(all,
                      [&](const Schedule& x) { return rounds(nest_) && longest_chain(x) > limit; });
        return all;
    }

    Schedule end_of(const Walk& walk) const {
        Schedule schedule = usual_;
        for (const unsigned char number : walk) {
            std::vector<Schedule> candidates = candidates_near(schedule);
            if (number >= candidates.size()) return usual_;
            schedule = std::move(candidates[number]);
        }
        return schedule;
    }

    Trial trial_of(const Schedule& schedule) const {
        graph::ValueId next_value = first_temporary_;
        const auto choose = [&](const Nest& rest) { return choose_schedule(rest, target_); };
        Trial trial;
        for (const auto& [nest, its] : factor_fully({nest_, schedule}, choose, next_value)) {
            auto [kernel, launch] = lower_nest("trial", nest, its, target_, numbering_);
            trial.kernels.push_back(std::move(kernel));
            trial.launches.push_back(std::move(launch));
            trial.buffers.push_back(nest.buffers);
        }
        return trial;
    }

    // It covers the first round's candidates, so that a version with others does not use the walk.
    Digest key_of_walk() const {
        ByteWriter key;
        key.write(std::string("schedule"), context_.description(), digest_of(target_));
        const Trial trial = trial_of(usual_);
        for (const ir::Kernel& kernel : trial.kernels) key.write(ir::encode(kernel));
        for (const runtime::LaunchStep& launch : trial.launches) {
            for (const Dim& argument : launch.arguments) key.write(example_of(argument));
        }
        for (const Schedule& x : candidates_near(usual_)) key.write(x.text().text(example_of));
        return key.digest();
    }

    Walk climb() {
        Walk walk;
        Schedule best = usual_;
        for (int round = 0; round < max_rounds; ++round) {
            std::vector<Schedule> candidates = candidates_near(best);
            std::vector<Trial> trials;
            std::vector<ir::Kernel> kernels;
            for (const Schedule& candidate : candidates) {
                const Trial& trial = trials.emplace_back(trial_of(candidate));
                kernels.insert(kernels.end(), trial.kernels.begin(), trial.kernels.end());
            }
            context_.kernels().get(kernels);  // compiles them in parallel

            const Trial champion = trial_of(best);
            std::vector<double> seconds;
            for (const Trial& trial : trials) seconds.push_back(seconds_of(trial));
            const auto winner = std::ranges::min_element(seconds) - seconds.begin();
            // The least of many times is a lucky one, so the winner is timed again.
            if (trials.empty() || seconds_of(trials[winner]) > winning_share * seconds_of(champion))
                break;
            walk.push_back(static_cast<char>(winner));
            best = std::move(candidates[winner]);
        }
        return walk;
    }

    runtime::Memory zeros_for(const NestBuffer& buffer) {
        runtime::BufferPtr& zeros = zeros_[buffer.value];
        const std::int64_t bytes = example_of(buffer.bytes());
        if (!zeros || zeros->memory().bytes < bytes) {
            zeros = std::make_shared<runtime::Buffer>(context_.allocator(), bytes);
            context_.driver().clear(zeros->memory());
        }
        return zeros->memory();
    }

    double seconds_of(const Trial& trial) {
        InterruptScope::poll();
        const auto compiled = context_.kernels().get(trial.kernels);
        std::vector<runtime::Command> commands;
        for (std::size_t i = 0; i < compiled.size(); ++i) {
            const runtime::LaunchStep& step = trial.launches[i];
            runtime::Command& command =
                commands.emplace_back(runtime::Command{.kernel = compiled[i]->loaded.get(),
                                                       .groups = example_of(step.groups),
                                                       .work = example_of(step.work)});
            for (const NestBuffer& x : trial.buffers[i]) command.buffers.push_back(zeros_for(x));
            for (const Dim& x : step.arguments) command.arguments.push_back(example_of(x));
        }
        const auto time = [&](int launches) {
            const auto start = context_.driver().stamp();
            for (int i = 0; i < launches; ++i) {
                for (const runtime::Command& x : commands)
                    x.kernel->launch({x.groups, x.work, x.buffers, x.arguments});
            }
            return context_.driver().stamp()->seconds_since(*start) / launches;
        };
        const int launches = static_cast<int>(
            std::clamp<double>(seconds_per_sample / time(1), 1, max_launches_per_sample));
        double least = std::numeric_limits<double>::infinity();
        for (int sample = 0; sample < samples_of_a_trial; ++sample)
            least = std::min(least, time(launches));
        return least;
    }

    const Nest& nest_;
    Schedule usual_;
    const Target& target_;
    detail::DeviceContext& context_;
    Numbering numbering_;  // every scalar is the first, and so 0
    graph::ValueId first_temporary_ = 0;
    std::map<graph::ValueId, runtime::BufferPtr> zeros_;
};

}  // namespace

Schedule search_schedule(const Nest& nest, Schedule usual, const Target& target, Device device) {
    if (depends_on_data(nest) || why_illegal(nest, usual, target)) return usual;
    return Search(nest, std::move(usual), target, device).run();
}

}  // namespace fusile::schedule
