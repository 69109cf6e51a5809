// A tensor that is held but not asked for is usually never read again, so storing it would waste a
// pass over memory. There are two signs that it will be read: it is the result of a reduction, or
// it follows from tensors that were held in earlier evaluations. The second kind is a loop's state.
// If it were left pending, its history would grow, and be compiled again, at every step.
//
// A state is stored either when it is first met or never. The order of a sum depends on what is
// fused with it, and reading the same tensor again must give the same bits.

#include "api/storing.hpp"

#include <algorithm>
#include <ranges>

namespace fusile {
namespace {

using graph::is;

// A tensor counts as a loop's state once its history reaches this. An earlier state adds 1 while
// the program holds it, since it may be just a parameter of the loop. Once dropped, it is enough
// alone.
constexpr int history_of_a_state = 2;
// A broadcast needs a longer history to be stored, and is never stored past this size.
constexpr int history_of_repeats = 2 * history_of_a_state;
constexpr std::int64_t max_stored_repeats = 1 << 30;

// Copying a smaller base is cheaper than finding out what else reads it.
constexpr std::int64_t min_shared_base_bytes = 1 << 20;

class Chooser {
public:
    Chooser(Traversal& traversal, Keep keep) : traversal_(traversal), keep_(keep) {}

    Choices run() {
        for (Visit* visit : traversal_.order()) {
            if (visit->node().is_evaluated()) {
                visit->history = visit->is_held() ? 0 : own_history(*visit);
                continue;
            }
            gather_from_operands(*visit);
            choose(*visit);
            if (owns_its_buffers(visit->node().primitive())) mark_bases(*visit);
        }
        if (has_bases_) free_the_bases();
        // In order of age, a read from before an update also runs before it, and needs no copy.
        if (has_base_with_readers_) traversal_.sort_by_age();
        return std::move(choices_);
    }

private:
    static int own_history(const Visit& visit) {
        if (!visit.node().may_be_state()) return 0;
        return visit.is_held() ? 1 : history_of_a_state;
    }

    void gather_from_operands(Visit& visit) const {
        const graph::Node& node = visit.node();
        const graph::Primitive& primitive = node.primitive();
        visit.ends_reduction = is_worth_storing(primitive) && !is<graph::Empty>(primitive);
        visit.computes = !node.operands().empty() && !is_view(primitive);
        for (const Visit* operand : traversal_.operands_of(visit)) {
            // What an op does after its reduction, such as the division in a mean, is part of it.
            if (operand->ends_reduction && operand->node().origin().op == node.origin().op &&
                operand->node().types()[0].size() == node.types()[0].size()) {
                visit.ends_reduction = true;
            }
            visit.computes |= operand->computes;
            visit.history = std::max(visit.history, operand->history);
        }
    }

    void choose(Visit& visit) {
        visit.is_result = visit.is_root;
        if (!visit.is_root && keep_ != Keep::nothing && visit.is_held()) {
            visit.is_state = !visit.ends_reduction && continues_a_loop(visit);
            visit.is_result = visit.is_state || is_worth_keeping(visit);
            choices_.keeps_any |= visit.is_result;
            if (visit.is_state || (!visit.is_result && visit.computes))
                choices_.states.push_back(&visit);
        }
        visit.history = visit.is_result ? 0 : visit.history + own_history(visit);
        visit.computes &= !visit.is_result;
    }

    static bool continues_a_loop(const Visit& visit) {
        if (!visit.computes || visit.node().may_be_state()) return false;
        if (!visit.node().is_expansion()) return visit.history >= history_of_a_state;
        return visit.history >= history_of_repeats && visit.node().bytes() <= max_stored_repeats;
    }

    bool is_worth_keeping(const Visit& visit) const {
        const graph::Node& node = visit.node();
        return visit.ends_reduction || (keep_ == Keep::everything && visit.computes &&
                                        !is_view(node.primitive()) && !node.is_expansion());
    }

    void mark_bases(const Visit& update) {
        const graph::Primitive& primitive = update.node().primitive();
        for (int result = 0; result < std::ssize(update.node().types()); ++result) {
            const auto operand = overwritten_operand(primitive, result);
            if (!operand) continue;
            choices_.has_updates = true;
            Visit* base = traversal_.operands_of(update)[*operand];
            bool has_readers = base->uses > 1;
            while (!base->node().is_evaluated() && is<graph::Reshape>(base->node().primitive())) {
                base = traversal_.operands_of(*base)[0];
                has_readers |= base->uses > 1;
            }
            const graph::Node& node = base->node();
            if (!node.is_evaluated() && !owns_its_buffers(node.primitive())) continue;
            if (!base->is_shared()) {
                has_bases_ = base->is_base = true;
                has_base_with_readers_ |= has_readers;
            } else if (node.bytes() >= min_shared_base_bytes) {
                choices_.shared_bases.push_back(&node);
            }
        }
    }

    // Nothing that stays pending after the evaluation may need a base that was overwritten. So each
    // path from a base to such a node gets one stored node, which is chosen to be cheap to store.
    void free_the_bases() {
        const auto leads_to_base = [](const Visit* x) { return x->follows_base && !x->is_result; };
        for (Visit* visit : traversal_.order()) {
            visit->follows_base =
                visit->is_base ||
                std::ranges::any_of(traversal_.operands_of(*visit), leads_to_base);
        }
        for (Visit* visit : traversal_.order() | std::views::reverse) {
            if (!visit->follows_base || visit->is_result) continue;
            visit->is_needed_later |= visit->is_shared();
            if (!visit->is_needed_later || visit->node().is_evaluated()) continue;
            visit->is_result = is_cheap_to_store(*visit);
            if (visit->is_result) continue;
            for (Visit* operand : traversal_.operands_of(*visit)) operand->is_needed_later = true;
        }
    }

    bool is_cheap_to_store(const Visit& visit) const {
        const graph::Node& node = visit.node();
        if (node.is_expansion()) return false;
        if (is_worth_storing(node.primitive())) return true;
        return node.bytes() <= traversal_.operands_of(visit)[0]->node().bytes() / 2;
    }

    Traversal& traversal_;
    Keep keep_;
    bool has_bases_ = false;
    bool has_base_with_readers_ = false;
    Choices choices_;
};

}  // namespace

Choices choose_results(Traversal& traversal, Keep keep) { return Chooser(traversal, keep).run(); }

}  // namespace fusile
