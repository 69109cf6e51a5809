#include "tensor/capture.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/error.hpp"
#include "tensor/tracing.hpp"

namespace fusile {
namespace {

using graph::is;
using graph::ValueId;

class Capturer {
public:
    Capture run(std::span<const NodePtr> roots, Keep keep) {
        for (const NodePtr& root : roots) {
            if (root->is_traced()) refuse_to_read(*root);
            if (!root->is_evaluated()) walk_from(root);
        }
        for (Visit* visit : order_) {
            (*visit->node)->is_evaluated() ? add_input(*visit) : add_operation(*visit);
        }
        for (const Visit* visit : order_) {
            if (is_result(*visit, keep)) add_result(*visit);
        }
        return std::move(capture_);
    }

private:
    struct Visit {
        const NodePtr* node = nullptr;  // not a copy, which would count as a holder
        int uses = 0;                   // by other nodes of the walk
        bool must_store = false;
        bool ends_reduction = false;
        ValueId first_result = 0;
        IndexChecks checks = {};
    };

    // Depth first, on a stack of its own.
    void walk_from(const NodePtr& root) {
        std::vector<std::pair<Visit*, std::size_t>> path;
        const auto reach = [&](const NodePtr& node) -> Visit& {
            const auto [entry, is_new] = visits_.try_emplace(node.get(), Visit{&node});
            if (is_new) path.emplace_back(&entry->second, 0);
            if (std::ssize(visits_) > graph::max_operations)
                fail<ValueError>("more than {} ops are pending; evaluate some of the tensors first",
                                 graph::max_operations);
            return entry->second;
        };
        reach(root).must_store = true;
        while (!path.empty()) {
            Visit* visit = path.back().first;
            const std::vector<graph::Edge>& operands = (*visit->node)->operands();
            if (const std::size_t next = path.back().second++; next < operands.size()) {
                ++reach(operands[next].node).uses;
            } else {
                order_.push_back(visit);
                path.pop_back();
            }
        }
    }

    void add_input(Visit& visit) {
        const graph::Node& node = **visit.node;
        visit.first_result = static_cast<ValueId>(capture_.program.values.size());
        visit.checks = node.stored()->checks;
        for (std::size_t result = 0; result < node.types().size(); ++result) {
            capture_.program.add(graph::Input{}, {}, {node.types()[result]}, node.origin());
            capture_.inputs.push_back(node.stored()->buffers[result]);
        }
    }

    void add_operation(Visit& visit) {
        const graph::Node& node = **visit.node;
        const graph::Primitive& primitive = node.is_traced() ? untraced(node) : node.primitive();
        std::vector<ValueId> operands;
        operands.reserve(node.operands().size());
        visit.ends_reduction =
            is<graph::Reduce>(primitive) || is_update(primitive) || is_routine(primitive);
        for (const graph::Edge& edge : node.operands()) {
            const Visit& operand = visits_.at(edge.node.get());
            operands.push_back(operand.first_result + edge.result);
            append_checks(visit.checks, operand.checks);
            // What a call does after its reduction, as the division of a mean, is part of it.
            if (operand.ends_reduction && edge.node->origin().op == node.origin().op &&
                edge.node->types()[0].size() == node.types()[0].size()) {
                visit.ends_reduction = true;
            }
        }
        drop_repeats(visit.checks);
        for (const Number scalar : scalars_of(primitive)) capture_.scalars.push_back(scalar.bits);
        if (count_checks(primitive) > 0) add_checks(visit);
        for (int result = 0; result < std::ssize(node.types()); ++result) {
            if (const auto base = overwritten_operand(primitive, result))
                operands[*base] = writable_base(visit, *base, operands[*base]);
        }
        visit.first_result =
            capture_.program.add(primitive, std::move(operands), node.types(), node.origin());
    }

    // Only a derivative's parameters have values while it is traced.
    static const graph::Primitive& untraced(const graph::Node& node) {
        static const graph::Primitive identity = graph::Reshape{};
        const graph::Primitive& primitive = node.primitive();
        if (node.operands().empty() || communicates(primitive) ||
            is<graph::Custom, graph::Cond, graph::While, graph::Fold>(primitive))
            refuse_to_read(node);
        return is<graph::Parameter, graph::Detach>(primitive) ? identity : primitive;
    }

    void add_checks(Visit& visit) {
        if (!capture_.status) capture_.status = std::make_shared<StatusWords>();
        const graph::Node& node = **visit.node;
        const std::vector<graph::Edge>& operands = node.operands();
        const Shape indexed =
            operands.empty() ? Shape() : operands[0].node->types()[operands[0].result].shape;
        for (graph::CheckSite& site : check_sites(node.primitive(), indexed, node.origin()))
            visit.checks.push_back(std::make_shared<IndexCheck>(
                IndexCheck{capture_.status, check_count_++, std::move(site)}));
    }

    ValueId writable_base(Visit& update, int operand, ValueId base) {
        const graph::Node& node = **update.node;
        const auto& [source, result] = node.operands()[operand];
        const graph::Primitive& producer = source->primitive();
        if (!source->is_evaluated() && is<graph::Blank>(producer)) return base;
        if (!node.is_traced() && is_sole_use(node, operand)) {
            if (!source->is_evaluated() && owns_its_buffers(producer)) {
                // If that one must be stored because it consumed an input, this one now must.
                update.must_store |= std::exchange(visits_.at(source.get()).must_store, false);
                return base;
            }
            // Its only references are then the node's and this capture's.
            if (source->is_evaluated() &&
                runtime::is_reusable(source->stored()->buffers[result], 2)) {
                capture_.consumes_input = update.must_store = true;
                return base;
            }
        }
        return capture_.program.add(graph::Copy{}, {base}, {source->types()[result]},
                                    node.origin());
    }

    // Whether nothing but this node holds the operand's, and it takes that result just once.
    static bool is_sole_use(const graph::Node& node, int operand) {
        const graph::Edge& own = node.operands()[operand];
        const auto is_same = [&](const graph::Edge& x) {
            return x.node == own.node && x.result == own.result;
        };
        return own.node.use_count() ==
                   std::ranges::count(node.operands(), own.node, &graph::Edge::node) &&
               std::ranges::count_if(node.operands(), is_same) == 1;
    }

    static bool is_result(const Visit& visit, Keep keep) {
        const NodePtr& node = *visit.node;
        if (node->is_evaluated() || node->is_traced()) return false;
        if (visit.must_store) return true;
        if (node.use_count() <= visit.uses + node->passing_references()) return false;
        if (visit.ends_reduction) return true;
        return keep == Keep::everything && !node->operands().empty() &&
               !graph::is_view(node->primitive()) && !node->is_expansion();
    }

    void add_result(const Visit& visit) {
        for (int result = 0; result < std::ssize((*visit.node)->types()); ++result) {
            capture_.program.outputs.push_back(visit.first_result + result);
        }
        capture_.results.push_back({*visit.node, visit.checks});
    }

    std::unordered_map<const graph::Node*, Visit> visits_;
    std::vector<Visit*> order_;  // each after its operands
    int check_count_ = 0;
    Capture capture_;
};

}  // namespace

os::Mutex& graph_mutex() {
    static os::Mutex mutex;
    return mutex;
}

Capture capture(std::span<const NodePtr> roots, Keep keep) { return Capturer().run(roots, keep); }

}  // namespace fusile
