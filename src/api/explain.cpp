#include "api/explain.hpp"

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

// Counts the kernels in launch order, to find those of each loop and branch.
class RegionFinder {
public:
    RegionFinder(const schedule::Draft& draft, sizes::Substitution& sizes, Explanation& explanation)
        : sizes_(sizes),
          regions_(explanation.regions),
          next_kernel_(static_cast<int>(explanation.kernels.size())) {
        for (const schedule::ReportedStep step : draft.reported_steps()) kernels_.insert(step.step);
    }

    void visit(const runtime::Region& steps) {
        for (const runtime::Step& step : steps) {
            if (const auto* loop = std::get_if<runtime::LoopStep>(&step)) {
                add(title_of(*loop), loop->body);
            } else if (const auto* branch = std::get_if<runtime::BranchStep>(&step)) {
                add("if the condition is true", branch->if_true);
                add("if the condition is false", branch->if_false);
            } else if (kernels_.contains(&step)) {
                ++next_kernel_;
            }
        }
    }

private:
    std::string title_of(const runtime::LoopStep& loop) const {
        if (loop.condition) return "repeat while the condition is true";
        return SizedText("repeat {} time{s}", {loop.count}).text(sizes_);
    }

    void add(std::string title, const runtime::Region& steps) {
        const std::size_t place = regions_.size();
        regions_.push_back({std::move(title), next_kernel_});
        visit(steps);
        regions_[place].kernel_count = next_kernel_ - regions_[place].first_kernel;
        if (regions_[place].kernel_count == 0) regions_.pop_back();
    }

    sizes::Substitution& sizes_;
    std::vector<RegionReport>& regions_;
    int next_kernel_;
    std::set<const runtime::Step*> kernels_;
};

class ExplanationWriter {
public:
    ExplanationWriter(const Explanation& explanation, ExplanationFormat format)
        : kernels_(explanation.kernels), regions_(explanation.regions), format_(format) {}

    std::string text() && {
        write_until(static_cast<int>(kernels_.size()));
        return out_.text();
    }

private:
    void write_until(int end) {
        while (written_ < end) {
            if (regions_.empty() || regions_.front().first_kernel != written_) {
                write(kernels_.at(written_++));
                continue;
            }
            const RegionReport& region = regions_.front();
            regions_ = regions_.subspan(1);
            out_.line("{}:", region.title);
            out_.indented([&] { write_until(region.first_kernel + region.kernel_count); });
        }
    }

    void write(const KernelReport& kernel) {
        out_.line("kernel {} of {}: {}, {}", written_, kernels_.size(), kernel.name,
                  kernel.schedule);
        out_.indented([&] {
            std::vector<int> numbers = kernel.follows;
            for (int& earlier : numbers) ++earlier;
            if (!numbers.empty()) out_.line("after   {}", join(numbers, ", "));
            out_.line("shapes  {}", kernel.shapes);
            out_.line("loops   {}", kernel.layout);
            if (!kernel.transforms.empty()) out_.line("by      {}", kernel.transforms);
            if (!kernel.ops.empty()) out_.line("ops     {}", join(kernel.ops, " "));
            out_.line("moves   {} in, {} out", format_bytes(kernel.bytes_read),
                      format_bytes(kernel.bytes_written));
            for (const std::string& reason : kernel.reasons) out_.line("stores  {}", reason);
        });
        if (format_.source) out_.line("\n{}", kernel.source);
    }

    const std::vector<KernelReport>& kernels_;
    std::span<const RegionReport> regions_;  // those that have not begun
    ExplanationFormat format_;
    int written_ = 0;
    LineWriter out_;
};

}  // namespace

void add_draft(Explanation& explanation, const schedule::Draft& draft, sizes::Substitution sizes,
               Device device) {
    RegionFinder(draft, sizes, explanation).visit(draft.plan.steps);
    const int first = static_cast<int>(explanation.kernels.size());
    auto report = draft.reports.begin();
    for (const schedule::ReportedStep reported : draft.reported_steps()) {
        KernelReport& kernel = explanation.kernels.emplace_back(report++->at(sizes));
        if (const auto* launch = std::get_if<runtime::LaunchStep>(reported.step))
            kernel.source = context_of(device).kernels().source(draft.kernels[launch->kernel]);
    }
    add_dependences(draft, first, explanation.kernels);
}

Explanation explain(const std::vector<Tensor>& tensors) {
    Explanation explanation;
    for (const auto& nodes : nodes_by_device(tensors)) {
        const Device device = nodes[0]->device();
        const schedule::GuardedDraft guarded(pending_program(nodes), {device, options()});
        add_draft(explanation, guarded.draft, {}, device);
    }
    return explanation;
}

std::string to_string(const Explanation& explanation, ExplanationFormat format) {
    if (explanation.kernels.empty()) return "no kernels: there is nothing to compute\n";
    return ExplanationWriter(explanation, format).text();
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
    return stream << to_string(explanation);
}

}  // namespace fusile
