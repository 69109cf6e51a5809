#include <fusile/explain.hpp>

#include <ostream>
#include <set>

#include "api/evaluate.hpp"
#include "base/types/text.hpp"
#include "compile/device_context.hpp"
#include "plan/dependences.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile {
namespace {

graph::Program pending_program(std::span<const NodePtr> nodes) {
    const std::lock_guard lock(graph_mutex());
    return capture(nodes, Keep::reductions).program;
}

// A step that is no kernel, such as a loop's, passes its own dependences on.
void add_dependences(const schedule::Draft& draft, int first, std::vector<KernelReport>& kernels) {
    std::map<int, int> places;  // by step
    for (const schedule::ReportedStep step : draft.reported_steps())
        places.emplace(step.number, first++);
    std::vector<std::set<int>> behind;  // the kernels that each step stands for
    for (const std::vector<int>& steps : dependences_of(draft.plan)) {
        std::set<int> earlier;
        for (const int step : steps) earlier.insert(behind[step].begin(), behind[step].end());
        const auto place = places.find(static_cast<int>(behind.size()));
        if (place != places.end()) {
            kernels[place->second].follows.assign(earlier.begin(), earlier.end());
            earlier = {place->second};
        }
        behind.push_back(std::move(earlier));
    }
}

}  // namespace

Explanation explain(const std::vector<Tensor>& tensors) {
    Explanation explanation;
    for (const auto& nodes : nodes_by_device(tensors)) {
        const Device device = nodes[0]->device();
        schedule::Draft draft =
            schedule::GuardedDraft(pending_program(nodes), {device, options()}).draft;
        sizes::Substitution unchanged;
        const int first = static_cast<int>(explanation.kernels.size());
        auto report = draft.reports.begin();
        for (const schedule::ReportedStep reported : draft.reported_steps()) {
            KernelReport& kernel = explanation.kernels.emplace_back(report++->at(unchanged));
            if (const auto* launch = std::get_if<runtime::LaunchStep>(reported.step))
                kernel.source = context_of(device).kernels().source(draft.kernels[launch->kernel]);
        }
        add_dependences(draft, first, explanation.kernels);
    }
    return explanation;
}

std::string to_string(const Explanation& explanation, ExplanationFormat format) {
    if (explanation.kernels.empty()) return "no kernels: there is nothing to compute\n";
    LineWriter out;
    int number = 0;
    for (const KernelReport& kernel : explanation.kernels) {
        out.line("kernel {} of {}: {}, {}", ++number, explanation.kernels.size(), kernel.name,
                 kernel.schedule);
        out.indented([&] {
            std::vector<int> numbers = kernel.follows;
            for (int& earlier : numbers) ++earlier;
            if (!numbers.empty()) out.line("after   {}", join(numbers, ", "));
            out.line("loops   {}", kernel.layout);
            if (!kernel.ops.empty()) out.line("ops     {}", join(kernel.ops, " "));
            out.line("moves   {} in, {} out", format_bytes(kernel.bytes_read),
                     format_bytes(kernel.bytes_written));
            for (const std::string& reason : kernel.reasons) out.line("stores  {}", reason);
        });
        if (format.source) out.line("\n{}", kernel.source);
    }
    return out.text();
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
    return stream << to_string(explanation);
}

}  // namespace fusile
