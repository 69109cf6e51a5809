#pragma once

#include <random>

#include <gtest/gtest.h>

#include "api/capture.hpp"
#include "loops/legality.hpp"
#include "loops/neighbours.hpp"
#include "schedule/variant.hpp"
#include "support/devices.hpp"
#include "support/random_loop_schedule.hpp"
#include "support/random_stencil_schedule.hpp"

namespace fusile::testing {

/// Walks at random from each nest's usual schedule, and logs where it ends.
class RandomScheduler {
public:
    explicit RandomScheduler(unsigned seed) : random_(seed) {}

    const std::string& log() const { return log_; }

    void evaluate(const std::vector<Tensor>& tensors) {
        std::vector<NodePtr> nodes;
        for (const Tensor& x : tensors) nodes.push_back(node_of(x));
        std::unique_lock lock(graph_mutex());
        Capture captured = capture(nodes, Keep::reductions);
        lock.unlock();
        if (captured.results.empty()) return;

        const Device device = tensors[0].device();
        const schedule::Setting setting{
            .device = device,
            .options = options(),
            .reschedule = {std::bind_front(&RandomScheduler::draw, this),
                           std::bind_front(&RandomScheduler::draw_stencil, this),
                           std::bind_front(&RandomScheduler::draw_loop, this)}};
        const auto executable = schedule::Variant({captured.program, setting}, device).at({});
        executable->copy_overwritten(captured.inputs);
        runtime::RunResult run = executable->run(captured.inputs, captured.scalars);
        if (captured.status) captured.status->watch(std::move(run.status));

        std::vector<std::vector<graph::Edge>> released;
        const std::lock_guard storing(graph_mutex());
        auto output = run.outputs.begin();
        for (auto& [node, checks] : captured.results) {
            const auto first = std::exchange(output, output + std::ssize(node->types()));
            released.push_back(node->store(
                std::make_shared<graph::Stored>(graph::Stored{{first, output}, checks})));
        }
    }

private:
    loops::Schedule draw(const loops::Nest& nest, loops::Schedule schedule, const Target& target) {
        const auto text = [&] { return schedule.text().text(example_of); };
        EXPECT_EQ(why_illegal(nest, schedule, target), std::nullopt) << text();
        for (auto steps = 1 + random_() % 12; steps > 0; --steps) {
            const std::vector<loops::Schedule> next = neighbours(nest, schedule, target);
            if (!next.empty()) schedule = next[random_() % next.size()];
        }
        for (const Dim& extent : nest.extents) log_ += to_string(extent) + ' ';
        log_ += text() + '\n';
        return schedule;
    }

    stencil::Schedule draw_stencil(const stencil::Pipeline& pipeline,
                                   const stencil::Schedule& usual, const Target& target) {
        stencil::Schedule schedule = random_stencil_schedule(random_, pipeline, usual, target);
        log_ += schedule.text().text(example_of) + '\n';
        return schedule;
    }

    loops::ScheduledLoop draw_loop(const loops::SequentialNest& rows, loops::ScheduledLoop usual,
                                   const Target& target) {
        loops::ScheduledLoop loop = random_loop_schedule(random_, rows, std::move(usual), target);
        log_ += loop.schedule.text().text(example_of) + '\n';
        return loop;
    }

    std::minstd_rand random_;
    std::string log_;
};

}  // namespace fusile::testing
