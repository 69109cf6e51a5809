#include "api/pending.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>

#include <fusile/options.hpp>

#include "api/evaluate.hpp"
#include "base/types/counters.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

// Pending work may keep this many bytes alive that nothing else needs, or a quarter of the room
// that is left under `memory_limit`.
constexpr std::int64_t max_pinned_bytes = 64 << 20;
// A smaller buffer takes little more memory than the nodes themselves, so it is not watched.
constexpr std::int64_t min_watched_bytes = 8 << 10;
// A sum of smaller tensors is bounded well enough by the limit on the length of a chain.
constexpr std::int64_t min_watched_accumulator_bytes = 64 << 10;
// New work may be just half of a formula, so it runs only if it frees this many times what it
// stores.
constexpr double gain_of_new_work = 4;
// Memory must grow by this much for each watched node between two surveys, so that surveys take a
// small share of the time.
constexpr std::int64_t growth_per_node = 4 << 10;
// Only this many nodes are searched, since the readers of an update's base are about as recent as
// it is.
constexpr std::size_t recent_nodes = 2048;

// A set of pending tensors that the program holds, connected through nodes that it does not hold.
struct Component {
    std::vector<NodePtr> tensors = {};
    double result_bytes = 0;
    double pinned_bytes = 0;  // of the buffers that only they need
    bool is_new = false;
    bool has_sought_node = false;
};

// The graph behind some nodes. A node is held if it has references that the survey has not found.
class Survey {
public:
    // The caller has one reference to each of `nodes`, and holds `graph_mutex`.
    Survey(std::span<const NodePtr> nodes, std::span<const NodePtr> held) {
        for (const NodePtr& node : nodes) ++entries_[place_of(node)].references;
        for (const NodePtr& node : held) place_of(node);
        // The list grows during this loop.
        for (std::size_t next = 0; next < entries_.size();) {
            for (const graph::Edge& operand : (*entries_[next++].node)->operands())
                ++entries_[place_of(operand.node)].references;
        }
        for (Entry& entry : entries_) entry.is_held = entry.node->use_count() > entry.references;
        for (std::size_t place = 0; place < entries_.size(); ++place) {
            for (const graph::Edge& operand : (*entries_[place].node)->operands()) {
                const std::size_t other = places_.at(operand.node.get());
                if (!entries_[other].is_held) entries_[leader_of(other)].leader = leader_of(place);
            }
        }
    }

    std::map<std::size_t, Component> components(std::span<const NodePtr> new_nodes,
                                                std::span<const graph::Node* const> sought) {
        std::map<std::size_t, Component> all;
        for (std::size_t place = 0; place < entries_.size(); ++place) {
            const auto& [node, references, leader, is_held] = entries_[place];
            if (is_held && !(*node)->is_evaluated()) {
                Component& component = all[leader_of(place)];
                component.tensors.push_back(*node);
                for (const graph::TensorType& type : (*node)->types())
                    component.result_bytes += static_cast<double>(type.bytes().value());
            } else if (!is_held && (*node)->is_evaluated()) {
                all[leader_of(place)].pinned_bytes += freeable_bytes(**node);
            }
        }
        for (const NodePtr& node : new_nodes) all[leader_of(places_.at(node.get()))].is_new = true;
        for (const graph::Node* node : sought) {
            const auto found = places_.find(node);
            if (found != places_.end() && !entries_[found->second].is_held)
                all[leader_of(found->second)].has_sought_node = true;
        }
        return all;
    }

private:
    struct Entry {
        const NodePtr* node;
        long references = 0;
        std::size_t leader = 0;  // its parent in the union-find forest of components
        bool is_held = false;
    };

    static double freeable_bytes(const graph::Node& node) {
        double bytes = 0;
        for (const runtime::BufferPtr& buffer : node.stored()->buffers) {
            if (buffer.use_count() == 1 && buffer->frees_memory())
                bytes += static_cast<double>(buffer->memory().bytes);
        }
        return bytes;
    }

    std::size_t place_of(const NodePtr& node) {
        const auto [found, is_new] = places_.try_emplace(node.get(), entries_.size());
        if (is_new) entries_.push_back({.node = &node, .leader = found->second});
        return found->second;
    }

    std::size_t leader_of(std::size_t place) {
        while (entries_[place].leader != place)
            place = entries_[place].leader = entries_[entries_[place].leader].leader;
        return place;
    }

    std::vector<Entry> entries_;
    std::unordered_map<const graph::Node*, std::size_t> places_;
};

std::int64_t bytes_in_use() { return counters().live_bytes + counters().borrowed_bytes; }

// How short of memory a device is.
struct Pressure {
    std::int64_t allowed_bytes = std::numeric_limits<std::int64_t>::max();
    /// Whether even new work runs for any gain. Work needs room for its results before it frees
    /// any.
    bool is_urgent = false;
};

Pressure pressure_on(const Device& device) {
    const std::int64_t limit = options().memory_limit;
    if (limit == 0) return {};
    const std::int64_t room = limit - context_of(device).allocator().used_bytes();
    return {std::max<std::int64_t>(room, 0) / 4, room < limit / 2};
}

// Small elementwise ops are the commonest, and are not watched unless memory is limited. A node
// that follows from a watched node need not be watched, since that one can be stored instead.
bool may_pin_memory(const graph::Node& node) {
    if (node.bytes_behind() < min_watched_bytes || node.bytes_behind() / 2 < node.bytes())
        return false;
    const auto is_larger = [&](const graph::Edge& x) {
        return x.node->bytes() / 2 >= node.bytes();
    };
    return node.bytes() >= min_watched_accumulator_bytes ||
           std::ranges::any_of(node.operands(), is_larger) || options().memory_limit > 0;
}

// No node is destroyed under the list's lock, since destroying one may call the program's code.
class WatchList {
public:
    struct Pending {
        std::vector<NodePtr> nodes;  // the oldest first
        std::size_t surveyed = 0;    // how many of them an earlier survey saw
    };

    // Returns whether a survey is due.
    bool add(const NodePtr& node, Pressure pressure) {
        const std::int64_t in_use = bytes_in_use();
        const std::lock_guard lock(mutex_);
        if (entries_.size() >= pruned_at_) prune([](const Entry& x) { return x.node.expired(); });
        entries_.push_back({node});
        least_in_use_ = std::min(least_in_use_, in_use);
        const std::int64_t growth = std::max(max_pinned_bytes / 2, survivors_ * growth_per_node);
        if (in_use - least_in_use_ <= std::min(growth, pressure.allowed_bytes)) return false;
        least_in_use_ = in_use;
        return true;
    }

    Pending take_for_survey() {
        Pending pending;
        std::vector<NodePtr> evaluated;
        const std::lock_guard lock(mutex_);
        prune([&](const Entry& entry) {
            NodePtr node = entry.node.lock();
            const bool is_done = !node || node->is_evaluated();
            pending.surveyed += !is_done && entry.is_surveyed ? 1 : 0;
            (is_done ? evaluated : pending.nodes).push_back(std::move(node));
            return is_done;
        });
        for (Entry& entry : entries_) entry.is_surveyed = true;
        survivors_ = std::ssize(entries_);
        return pending;
    }

    std::vector<NodePtr> recent() {
        std::vector<NodePtr> nodes;
        const std::lock_guard lock(mutex_);
        for (const Entry& entry :
             std::span(entries_).last(std::min(entries_.size(), recent_nodes))) {
            if (NodePtr node = entry.node.lock()) nodes.push_back(std::move(node));
        }
        return nodes;
    }

private:
    static constexpr std::size_t min_pruned_size = 64;

    struct Entry {
        std::weak_ptr<graph::Node> node;
        bool is_surveyed = false;
    };

    void prune(const auto& is_done) {
        std::erase_if(entries_, is_done);
        pruned_at_ = std::max(2 * entries_.size(), min_pruned_size);
    }

    os::Mutex mutex_;
    std::vector<Entry> entries_;
    std::size_t pruned_at_ = min_pruned_size;
    std::int64_t survivors_ = 0;
    std::int64_t least_in_use_ = 0;  // since the last survey
};

WatchList& watch_list();

std::vector<Component> components_that_free_memory(Pressure pressure) {
    const WatchList::Pending pending = watch_list().take_for_survey();
    std::unique_lock lock(graph_mutex());
    auto components = Survey(pending.nodes, {})
                          .components(std::span(pending.nodes).subspan(pending.surveyed), {});
    lock.unlock();

    std::vector<Component> chosen;
    double freed = 0;
    for (auto& [leader, component] : components) {
        const double gain = component.is_new && !pressure.is_urgent ? gain_of_new_work : 1;
        if (component.tensors.empty() || component.pinned_bytes <= gain * component.result_bytes)
            continue;
        freed += component.pinned_bytes - component.result_bytes;
        chosen.push_back(std::move(component));
    }
    if (freed <= static_cast<double>(std::min(max_pinned_bytes, pressure.allowed_bytes)))
        chosen.clear();
    return chosen;
}

// This evaluates one component at a time, so that the steps of a loop share one plan and each frees
// its memory before the next needs any.
bool run_what_frees_memory(Pressure pressure) {
    thread_local bool is_running = false;
    if (is_running) return false;
    is_running = true;
    const std::unique_ptr<bool, decltype([](bool* flag) { *flag = false; })> reset(&is_running);
    bool has_run = false;
    for (const Component& component : components_that_free_memory(pressure))
        has_run |= try_evaluating(component.tensors);
    return has_run;
}

// Never destroyed: ops may be called while the process exits.
WatchList& watch_list() {
    static WatchList& list = []() -> WatchList& {
        runtime::Allocator::set_reclaimer([] { return run_what_frees_memory({0, true}); });
        return *new WatchList;
    }();
    return list;
}

}  // namespace

void watch_pending(const NodePtr& node) {
    if (!may_pin_memory(*node)) return;
    const Pressure pressure = pressure_on(node->device());
    if (watch_list().add(node, pressure)) run_what_frees_memory(pressure);
}

std::vector<NodePtr> pending_readers(std::span<const NodePtr> roots,
                                     std::span<const graph::Node* const> bases) {
    const std::vector<NodePtr> recent = watch_list().recent();
    std::unique_lock lock(graph_mutex());
    const auto components = Survey(recent, roots).components({}, bases);
    lock.unlock();

    std::vector<NodePtr> readers;
    for (const auto& [leader, component] : components) {
        if (!component.has_sought_node) continue;
        std::ranges::copy_if(component.tensors, std::back_inserter(readers), [&](const NodePtr& x) {
            return !x->is_traced() && !x->is_expansion() &&
                   std::ranges::find(roots, x) == roots.end();
        });
    }
    return readers;
}

}  // namespace fusile
