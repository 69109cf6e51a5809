#include "api/capture.hpp"

#include "api/tracing.hpp"

namespace fusile {
namespace {

using graph::ValueId;

class Capturer {
public:
    explicit Capturer(std::span<const NodePtr> roots) : traversal_(roots) {}

    Capture run(Keep keep) {
        Choices choices = choose_results(traversal_, keep);
        capture_.program.operations.reserve(traversal_.order().size());
        capture_.program.values.reserve(traversal_.order().size());
        for (Visit* visit : traversal_.order()) {
            visit->node().is_evaluated() ? add_input(*visit) : add_operation(*visit);
            if (visit->is_result) add_result(*visit);
        }
        if (choices.has_updates) offer_bases();
        capture_.keeps_any = choices.keeps_any;
        for (const Visit* visit : choices.states) capture_.states.push_back(*visit->pointer);
        capture_.shared_bases = std::move(choices.shared_bases);
        return std::move(capture_);
    }

private:
    void add_input(Visit& visit) {
        graph::Node& node = visit.node();
        if (node.is_claimed()) capture_.claimed = *visit.pointer;
        visit.first_result = static_cast<ValueId>(capture_.program.values.size());
        visit.checks = node.stored()->checks;
        for (std::size_t result = 0; result < node.types().size(); ++result) {
            capture_.program.add(graph::Input{}, {}, {node.types()[result]}, node.origin());
            capture_.inputs.push_back(node.stored()->buffers[result]);
        }
    }

    void add_operation(Visit& visit) {
        const graph::Node& node = visit.node();
        const graph::Primitive& primitive = node.primitive();
        std::vector<ValueId> operands;
        operands.reserve(node.operands().size());
        for (const Visit* operand : traversal_.operands_of(visit)) {
            operands.push_back(operand->first_result + node.operands()[operands.size()].result);
            append_checks(visit.checks, operand->checks);
        }
        drop_repeats(visit.checks);
        for (const Number scalar : scalars_of(primitive)) capture_.scalars.push_back(scalar.bits);
        if (count_checks(primitive) > 0) add_checks(visit);
        visit.first_result =
            capture_.program.add(primitive, std::move(operands), node.types(), node.origin());
    }

    void add_checks(Visit& visit) {
        if (!capture_.status) capture_.status = std::make_shared<StatusWords>();
        const graph::Node& node = visit.node();
        const std::vector<graph::Edge>& operands = node.operands();
        const Dims indexed =
            operands.empty() ? Dims() : operands[0].node->types()[operands[0].result].shape;
        for (graph::CheckSite& site : check_sites(node.primitive(), indexed, node.origin()))
            visit.checks.push_back(std::make_shared<IndexCheck>(
                IndexCheck{capture_.status, check_count_++, std::move(site)}));
    }

    void add_result(const Visit& visit) {
        if (visit.is_state)
            capture_.program.states.push_back(static_cast<int>(capture_.program.outputs.size()));
        for (int result = 0; result < std::ssize(visit.node().types()); ++result)
            capture_.program.outputs.push_back(visit.first_result + result);
        capture_.results.push_back({*visit.pointer, visit.checks});
    }

    void offer_bases() {
        graph::Program& program = capture_.program;
        for (int input = 0; const Visit* visit : traversal_.order()) {
            if (!visit->node().is_evaluated()) continue;
            for (int result = 0; result < std::ssize(visit->node().types()); ++result, ++input) {
                if (!visit->is_base || visit->is_needed_later ||
                    !is_unshared(capture_.inputs[input]))
                    continue;
                program.operations[program.values[visit->first_result + result].operation]
                    .primitive = graph::Input{.is_writable = true};
                capture_.donors.push_back({*visit->pointer, input});
            }
        }
    }

    Traversal traversal_;
    int check_count_ = 0;
    Capture capture_;
};

}  // namespace

os::Mutex& graph_mutex() {
    static os::Mutex mutex;
    return mutex;
}

Capture capture(std::span<const NodePtr> roots, Keep keep) { return Capturer(roots).run(keep); }

}  // namespace fusile
