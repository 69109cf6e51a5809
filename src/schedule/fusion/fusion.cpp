// Each root, in order, tries to join the kernels of its producers, and then those of its siblings,
// which read the same values. `build_nest` decides whether a merge is legal, and
// `check_profitability` whether it pays.

#include "schedule/fusion/fusion.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <ranges>
#include <set>

#include <fusile/interrupts.hpp>

#include "base/types/error.hpp"
#include "loops/factor.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/cost/profile.hpp"
#include "schedule/cost/profitability.hpp"
#include "schedule/fusion/operand_indices.hpp"
#include "schedule/fusion/pointwise.hpp"
#include "schedule/fusion/roots.hpp"
#include "schedule/paging.hpp"

namespace fusile::schedule {
namespace {

using graph::is;
using graph::Program;
using graph::ValueId;

// Only this many earlier readers of a value are tried, or wide graphs would take quadratic time.
constexpr std::size_t siblings_tried = 4;
// The search for a path between two groups, such as a layer and its gradient, is bounded likewise.
constexpr std::size_t max_groups_searched = 256;
// A merge is skipped if it would block a nearby one that saves this many times its bytes, and at
// least a MiB.
constexpr std::int64_t min_size_ratio_to_give_way = 16;
constexpr std::int64_t min_bytes_to_give_way = 1 << 20;
constexpr std::size_t max_neighbours_searched = 12;
constexpr int none = -1;

class Fuser {
public:
    Fuser(const Program& program, const Target& target, const Options& options)
        : program_(program),
          target_(target),
          options_(options),
          roots_(find_fusion_roots(program, target, options.fuse)),
          indices_(program),
          root_of_(program.operations.size(), none),
          readers_(program.values.size()),
          is_output_(program.values.size()),
          followers_(roots_.size()) {
        for (int root = 0; root < std::ssize(roots_); ++root) {
            root_of_[roots_[root].operation] = root;
            for (const ValueId value : roots_[root].reads) readers_[value].push_back(root);
        }
        for (const ValueId output : program.outputs)
            is_output_[program.before_reshapes(output)] = true;
        find_what_feeds_state();
    }

    std::vector<FusedGroup> run() {
        for (int root = 0; root < std::ssize(roots_); ++root) {
            InterruptScope::poll();
            group_of_.push_back(root);
            note_dependences(root);
            auto alone = build({root}, {1});
            if (const auto* refusal = std::get_if<Refusal>(&alone)) internal_error(*refusal);
            groups_.push_back(group_from({root}, std::get<BuiltNest>(std::move(alone)), {1}));
            if (options_.fuse) merge_with_partners(root);
        }
        for (int group = 0; group < std::ssize(groups_); ++group) bring_up_to_date(group);
        for (int group = 0; options_.fuse && group < std::ssize(groups_); ++group)
            try_to_merge_columns(group);
        return in_launch_order();
    }

private:
    /// How a group's roots share their loops. The fields are those of NestRequest.
    struct Form {
        std::int64_t row_length;
        bool repeats_rows = false;
        std::vector<int> column_roots = {};
    };

    struct Group {
        std::vector<int> roots;  // in order; empty once it is merged into another
        BuiltNest built;
        Form form = {1};
        /// The terms of the smallest group that it has had no room for.
        std::size_t too_many_terms = SIZE_MAX;
        std::optional<PointwiseOutline> outline = {};
        /// Whether only its outline has been merged, so that `built` is that of some of its roots.
        bool is_outdated = false;

        const std::vector<NestBuffer>& buffers() const {
            return is_outdated ? outline->buffers : built.nest.buffers;
        }
    };

    Group group_from(std::vector<int> roots, BuiltNest built, Form form) {
        has_large_reduction_ =
            has_large_reduction_ || (built.nest.has(Term::Kind::reduce) &&
                                     built.nest.bytes_moved(false) >= min_bytes_to_give_way);
        const bool is_plain = !is_update(operation_of(roots.back()).primitive);
        auto outline = is_plain ? outline_of(built.nest) : std::nullopt;
        return {std::move(roots), std::move(built), std::move(form), SIZE_MAX, std::move(outline)};
    }

    void bring_up_to_date(int number) {
        Group& group = groups_[number];
        if (!group.is_outdated) return;
        auto built = build(group.roots, group.form);
        if (const auto* refusal = std::get_if<Refusal>(&built)) internal_error(*refusal);
        group = group_from(std::move(group.roots), std::get<BuiltNest>(std::move(built)), {1});
    }

    int producer_of(ValueId value) const { return root_of_[program_.values[value].operation]; }

    const graph::Operation& operation_of(int root) const {
        return program_.operations[roots_[root].operation];
    }

    void find_what_feeds_state() {
        feeds_state_.resize(roots_.size());
        const auto mark = [&](ValueId value) {
            if (producer_of(value) != none) feeds_state_[producer_of(value)] = true;
        };
        for (const int place : program_.states)
            mark(program_.before_reshapes(program_.outputs[place]));
        for (int root = static_cast<int>(roots_.size()) - 1; root >= 0; --root) {
            if (feeds_state_[root]) std::ranges::for_each(roots_[root].reads, mark);
        }
    }

    const Numerics& numerics_of(int group) const {
        return operation_of(groups_[group].roots.back()).origin.numerics;
    }

    bool is_ordered(const graph::Operation& operation) const {
        const auto* scatter = std::get_if<graph::Scatter>(&operation.primitive);
        if (scatter == nullptr) return false;
        const DType dtype = real_like(program_.type(operation.first_result).dtype);
        const bool lacks_atomics = itemsize(dtype) == 8 && !target_.features.wide_atomics;
        if (scatter->merge == graph::Merge::add)
            return is_float(dtype) && (operation.origin.numerics.deterministic || lacks_atomics);
        return scatter->merge != graph::Merge::replace && lacks_atomics;
    }

    std::variant<BuiltNest, Refusal> build(const std::vector<int>& roots, const Form& form) {
        const auto is_outside = [&](int root) { return !std::ranges::binary_search(roots, root); };
        std::vector<int> operations;
        std::vector<ValueId> stored;
        for (const int root : roots) {
            operations.push_back(roots_[root].operation);
            for (int result = 0; result < operation_of(root).result_count; ++result) {
                const ValueId value = operation_of(root).first_result + result;
                if (is_output_[value] || std::ranges::any_of(readers_[value], is_outside))
                    stored.push_back(value);
            }
        }
        const auto is_loaded = [&](int operation) {
            return root_of_[operation] != none
                       ? is_outside(root_of_[operation])
                       : is_in_memory(program_.operations[operation].primitive);
        };
        return build_nest(
            {program_, operations, stored, is_loaded, is_ordered(operation_of(roots.back())),
             form.row_length, form.column_roots, form.repeats_rows},
            target_, indices_);
    }

    // If the last root has a few elements for each element of the first, those can form a short row
    // that shares the first root's work. Returns the length of that row, or 1.
    std::int64_t shared_row_length(const std::vector<int>& roots) const {
        const auto reduces = [&](int root) {
            return is<graph::Reduce>(operation_of(root).primitive);
        };
        const Dim rows = program_.type(operation_of(roots.front()).first_result).size();
        const Dim size = program_.type(operation_of(roots.back()).first_result).size();
        return std::ranges::none_of(roots, reduces) && known_multiple(size, rows)
                   ? small_value(size / rows, max_shared_row).value_or(1)
                   : 1;
    }

    // The roots to try merging with. The latest producer comes first, because no path from it to
    // this root can pass through another producer.
    std::vector<int> partners(int root) const {
        std::set<int, std::greater<>> producers;
        std::set<int, std::greater<>> siblings;
        for (const ValueId value : roots_[root].reads) {
            if (producer_of(value) != none) producers.insert(producer_of(value));
            const auto self = std::ranges::lower_bound(readers_[value], root);
            siblings.insert(
                self - std::min<std::ptrdiff_t>(self - readers_[value].begin(), siblings_tried),
                self);
        }
        std::vector<int> all(producers.begin(), producers.end());
        std::ranges::copy_if(siblings, std::back_inserter(all),
                             [&](int x) { return !producers.contains(x); });
        return all;
    }

    // A root follows those whose results it reads, those whose inputs it overwrites, and the last
    // that communicates if it does too.
    void note_dependences(int root) {
        for (const ValueId value : roots_[root].reads) {
            if (producer_of(value) != none)
                followers_[group_of_[producer_of(value)]].push_back(root);
            if (const auto update = program_.overwriter_of(value))
                followers_[root].push_back(root_of_[*update]);
        }
        if (!communicates(operation_of(root).primitive)) return;
        if (last_to_communicate_ != none) followers_[last_to_communicate_].push_back(root);
        last_to_communicate_ = root;
    }

    // The groups that have to run after this one. Only one follower is kept from each, so that a
    // value with very many readers is cheap to ask about again.
    std::span<const int> successors(int group) {
        std::vector<int>& roots = followers_[group];
        for (int& root : roots) {
            if (root < std::ssize(group_of_)) root = group_of_[root];
        }
        std::erase(roots, group);
        std::ranges::sort(roots);
        roots.erase(std::unique(roots.begin(), roots.end()), roots.end());
        return {roots.begin(), std::ranges::lower_bound(roots, std::ssize(group_of_))};
    }

    // Refuses a merge that would make a cycle: a third group depends on `from`, and `to` depends on
    // it. The search goes forwards, which is short because most groups that merge are recent.
    std::optional<Refusal> check_for_cycle(int from, int to) {
        constexpr Refusal too_far = "they lie too far apart in the graph";
        const std::span<const int> next = successors(from);
        if (next.size() > max_groups_searched + 1) return too_far;
        std::set<int> seen(next.begin(), next.end());
        seen.erase(to);
        std::vector<int> pending(seen.begin(), seen.end());
        while (!pending.empty()) {
            const int group = pending.back();
            pending.pop_back();
            if (group == to) return "another kernel has to run between them";
            if (seen.size() > max_groups_searched) return too_far;
            for (const int later : successors(group)) {
                if (seen.insert(later).second) pending.push_back(later);
            }
        }
        return std::nullopt;
    }

    // Returns the first few nodes of a breadth-first search from `start`, without `start` itself.
    template <class Next>
    static std::vector<int> nearest(int start, const Next& next) {
        std::vector<int> found = {start};
        for (std::size_t i = 0; i < found.size() && found.size() < max_neighbours_searched; ++i) {
            for (const int other : next(found[i])) {
                if (found.size() < max_neighbours_searched && std::ranges::count(found, other) == 0)
                    found.push_back(other);
            }
        }
        found.erase(found.begin());
        return found;
    }

    std::vector<int> predecessors(int group) const {
        std::vector<int> found;
        for (const NestBuffer& buffer : groups_[group].buffers()) {
            if (!buffer.is_written && producer_of(buffer.value) != none)
                found.push_back(group_of_[producer_of(buffer.value)]);
        }
        return found;
    }

    // Returns the readers that have no group yet. `number` is a group, or a root that has no group.
    std::vector<int> readers_to_come(int number) const {
        const bool is_placed = number < std::ssize(group_of_);
        std::vector<int> found;
        for (const int root : is_placed ? groups_[number].roots : std::vector{number}) {
            const std::vector<int>& readers = readers_[operation_of(root).first_result];
            const auto first = std::ranges::lower_bound(readers, std::ssize(group_of_));
            found.insert(found.end(), first,
                         first + std::min<std::ptrdiff_t>(readers.end() - first, siblings_tried));
        }
        return found;
    }

    Estimate bytes_read_by(int group) const {
        if (!groups_[group].is_outdated) return groups_[group].built.nest.bytes_moved(false);
        Estimate bytes = 0;
        for (const NestBuffer& buffer : groups_[group].buffers())
            bytes += buffer.is_written ? 0 : buffer.bytes();
        return bytes;
    }

    // Whether `early`, once merged with `late`, would have to run between a large kernel and a
    // reader that could otherwise join that kernel. For example, the count in a masked mean would
    // separate the loss from its gradient.
    bool would_come_between(int early, int late) const {
        if (!has_large_reduction_) return false;
        const auto to_come = nearest(early, [&](int x) { return readers_to_come(x); });
        if (to_come.empty()) return false;
        const auto ancestors = [&](int group) {
            return nearest(group, [&](int x) { return predecessors(x); });
        };
        const std::vector<int> already_before = ancestors(early);
        const Estimate large =
            Estimate::max(min_bytes_to_give_way, min_size_ratio_to_give_way *
                                                     (bytes_read_by(early) + bytes_read_by(late)));
        return std::ranges::any_of(ancestors(late), [&](int group) {
            if (!groups_[group].built.nest.has(Term::Kind::reduce) ||
                std::ranges::count(already_before, group) != 0)
                return false;
            return std::ranges::find_first_of(to_come, readers_to_come(group)) != to_come.end() &&
                   bytes_read_by(group) >= large;
        });
    }

    // Many partners may share a group, which is tried again only once the root's own has grown.
    void merge_with_partners(int root) {
        std::map<int, Refusal> refused;  // by group
        for (const int other : partners(root)) {
            const int group = group_of_[other];
            if (group == group_of_[root]) continue;
            const auto refusal =
                refused.contains(group) ? refused[group] : merge(group, group_of_[root]);
            if (refusal) {
                refusals_[{other, root}] = refused[group] = *refusal;
            } else {
                refused.clear();
            }
        }
    }

    std::optional<Refusal> merge(int a, int b) {
        for (const int group : {a, b}) {
            const graph::Primitive& primitive = operation_of(groups_[group].roots.back()).primitive;
            if (is<graph::Control>(primitive))
                return "a loop, a branch or a checkpoint is planned by itself";
            if (is<graph::Collective>(primitive)) return "a collective sends whole tensors";
            if (is_opaque(primitive))
                return is<graph::Launch>(primitive)
                           ? "a user's kernel is launched as it is"
                           : "a scan, a sort, a GEMM or attention has kernels of its own";
            if (is_update(primitive))
                return group == a ? "an update is complete only when its kernel is"
                                  : "an update is a kernel of its own";
        }

        if (const auto refusal = check_before_building(a, b)) return refusal;

        if (auto outline = merged_outline(a, b)) return merge_pointwise(a, b, std::move(*outline));
        bring_up_to_date(a);
        bring_up_to_date(b);

        // A full group is a partner of all its later readers, which would each build it in vain.
        const std::size_t terms = groups_[b].built.nest.terms.size();
        if (terms >= groups_[a].too_many_terms) return too_many_ops;
        const std::optional<Refusal> refusal = merge_as(a, b, {1});
        if (!refusal) return std::nullopt;
        const std::int64_t row_length = shared_row_length(roots_of(a, b));
        if (row_length > 1 && !merge_as(a, b, {row_length})) return std::nullopt;
        const bool repeats_rows = groups_[a].form.repeats_rows || groups_[b].form.repeats_rows ||
                                  may_repeat_rows(groups_[a].built.nest, groups_[b].built.nest);
        if (repeats_rows && !merge_as(a, b, {1, true})) return std::nullopt;
        if (refusal == too_many_ops) groups_[a].too_many_terms = terms;
        return refusal;
    }

    // Nothing unless both are pointwise, and are sure to fit the limit on ops together.
    std::optional<PointwiseOutline> merged_outline(int a, int b) const {
        const std::optional<PointwiseOutline>& first = groups_[a].outline;
        const std::optional<PointwiseOutline>& second = groups_[b].outline;
        if (!first || !second || !known_equal(first->extent, second->extent)) return std::nullopt;
        const auto is_outside = [&](int root) {
            return root >= std::ssize(group_of_) || (group_of_[root] != a && group_of_[root] != b);
        };
        PointwiseOutline merged = merge_outlines(*first, *second, [&](ValueId value) {
            return is_output_[value] || std::ranges::any_of(readers_[value], is_outside);
        });
        if (merged.most_terms() > static_cast<std::size_t>(max_terms(target_))) return std::nullopt;
        return merged;
    }

    std::optional<Refusal> merge_pointwise(int a, int b, PointwiseOutline outline) {
        if (std::ssize(outline.buffers) + extra_pages(outline.buffers, target_) + 1 >
            target_.max_buffers)
            return too_many_buffers;
        if (const auto refusal = check_neighbours(a, b, outline.buffers)) return refusal;
        Group merged{roots_of(a, b), std::move(groups_[b].built), {1},
                     SIZE_MAX,       std::move(outline),          true};
        replace_by(a, b, std::move(merged));
        return std::nullopt;
    }

    // Whether each row of `many` can afford to repeat the reduction of `few`. For example, each row
    // of a matrix-vector product can compute the norm of the vector for itself.
    bool may_repeat_rows(const Nest& few, const Nest& many) const {
        const TargetProfile& profile = profile_of(target_);
        return target_.processor == Processor::gpu && few.stages() > 0 && many.stages() > 0 &&
               known_equal(few.extents[reduced], many.extents[reduced]) &&
               Estimate(few.extents[parallel]) < many.extents[parallel] &&
               few.work() * profile.addition < profile.launch * target_.compute_units;
    }

    std::vector<int> roots_of(int a, int b) const {
        std::vector<int> roots;
        std::ranges::merge(groups_[a].roots, groups_[b].roots, std::back_inserter(roots));
        return roots;
    }

    Temporaries temporaries_among(const std::vector<NestBuffer>& buffers) const {
        Temporaries read;
        for (const NestBuffer& buffer : buffers) {
            if (!buffer.is_written && producer_of(program_.owner_of(buffer.value)) != none)
                read.add(buffer.bytes());
        }
        return read;
    }

    // The refusals that need no nest, and so cost little.
    std::optional<Refusal> check_before_building(int a, int b) {
        if (!numerics_of(a).rounds_like(numerics_of(b)))
            return "they were called under different options";
        if (feeds_state_[a] != feeds_state_[b]) return "a loop's state is stored before it is read";
        if (const auto refusal = check_for_cycle(a, b)) return refusal;
        return check_for_cycle(b, a);
    }

    std::optional<Refusal> merge_as(int a, int b, Form form) {
        std::vector<int> roots = roots_of(a, b);
        auto built = build(roots, form);
        if (const auto* refusal = std::get_if<Refusal>(&built)) return *refusal;
        const Nest& nest = std::get<BuiltNest>(built).nest;
        if (const auto refusal =
                check_profitability(nest, groups_[a].built.nest, groups_[b].built.nest, target_))
            return refusal;
        if (const auto refusal = check_neighbours(a, b, nest.buffers)) return refusal;
        replace_by(
            a, b,
            group_from(std::move(roots), std::get<BuiltNest>(std::move(built)), std::move(form)));
        return std::nullopt;
    }

    // What a merged group with these buffers would do to the kernels around it.
    std::optional<Refusal> check_neighbours(int a, int b,
                                            const std::vector<NestBuffer>& buffers) const {
        if (const Temporaries read = temporaries_among(buffers);
            read.are_too_many() &&
            read.bytes() > Estimate::max(temporaries_among(groups_[a].buffers()).bytes(),
                                         temporaries_among(groups_[b].buffers()).bytes()))
            return "together they would keep too many tensors alive";
        if (would_come_between(a, b) || would_come_between(b, a))
            return "together they would keep two larger kernels apart";
        return std::nullopt;
    }

    void replace_by(int a, int b, Group merged) {
        for (const int root : merged.roots) group_of_[root] = b;
        groups_[a] = {};
        if (followers_[a].size() > followers_[b].size()) std::swap(followers_[a], followers_[b]);
        std::ranges::copy(std::exchange(followers_[a], {}), std::back_inserter(followers_[b]));
        groups_[b] = std::move(merged);
    }

    // Merges a column reduction into a kernel that reduces the rows of the same tensor. This comes
    // last, since nothing more can be merged with the result.
    void try_to_merge_columns(int columns) {
        InterruptScope::poll();
        const Nest& nest = groups_[columns].built.nest;
        if (nest.terms.empty() || !can_factor(nest)) return;
        std::set<int> candidates;
        for (const NestBuffer& buffer : nest.buffers) {
            if (buffer.is_written) continue;
            for (const int reader : readers_[buffer.value] | std::views::take(4 * siblings_tried))
                candidates.insert(group_of_[reader]);
        }
        for (const int rows : candidates) {
            const Nest& other = groups_[rows].built.nest;
            if (rows == columns || other.terms.empty() || other.stages() == 0 ||
                std::ranges::binary_search(successors(columns), rows) ||
                !known_equal(other.extents,
                             PerLoop<Dim>{nest.extents[reduced], nest.extents[parallel], 1}))
                continue;
            Form form{1, false, groups_[rows].form.column_roots};
            for (const int root : groups_[columns].roots)
                form.column_roots.push_back(roots_[root].operation);
            std::ranges::sort(form.column_roots);
            if (!check_before_building(columns, rows) && !merge_as(columns, rows, std::move(form)))
                return;
        }
    }

    std::string reason_to_store(ValueId value) const {
        const int producer = producer_of(value);
        const auto reader = std::ranges::find_if(
            readers_[value], [&](int root) { return group_of_[root] != group_of_[producer]; });
        if (reader == readers_[value].end()) return "it is asked for, or still held";
        std::string_view why = roots_[producer].why;
        if (const auto refusal = refusals_.find({producer, *reader});
            why.empty() && refusal != refusals_.end()) {
            why = refusal->second;
        }
        return fmt::format(
            "{}{} reads it in another kernel, because {}",
            is_output_[value] ? "it is asked for, or still held; " : "",
            describe(program_, program_.operations[roots_[*reader].operation].first_result),
            why.empty() ? "fusion is turned off" : why);
    }

    std::vector<FusedGroup> in_launch_order() {
        std::vector<int> waiting(groups_.size());
        for (int group = 0; group < std::ssize(groups_); ++group) {
            for (const int later : successors(group)) ++waiting[later];
        }
        std::set<int> ready;
        for (const int group : group_of_) {
            if (waiting[group] == 0) ready.insert(group);
        }
        std::vector<FusedGroup> ordered;
        while (!ready.empty()) {
            const int group = ready.extract(ready.begin()).value();
            FusedGroup& next =
                ordered.emplace_back(FusedGroup{std::move(groups_[group].built), {}});
            for (const NestBuffer& buffer : next.built.nest.buffers) {
                if (buffer.is_written) next.reasons[buffer.value] = reason_to_store(buffer.value);
            }
            for (const int later : successors(group)) {
                if (--waiting[later] == 0) ready.insert(later);
            }
        }
        return ordered;
    }

    const Program& program_;
    const Target& target_;
    const Options& options_;
    std::vector<FusionRoot> roots_;
    OperandIndices indices_;
    std::vector<int> root_of_;                 // by operation
    std::vector<std::vector<int>> readers_;    // by value: roots, in order
    std::vector<bool> is_output_;              // by value
    std::vector<std::vector<int>> followers_;  // by group: roots, which may have none yet
    std::vector<bool> feeds_state_;            // by root
    std::vector<int> group_of_;                // by root
    std::vector<Group> groups_;
    bool has_large_reduction_ = false;  // among the groups so far
    int last_to_communicate_ = none;    // with other ranks; such a root is never merged
    std::map<std::pair<int, int>, Refusal> refusals_;  // by the two roots
};

}  // namespace

std::vector<FusedGroup> fuse(const Program& program, const Target& target, const Options& options) {
    return Fuser(program, target, options).run();
}

}  // namespace fusile::schedule
