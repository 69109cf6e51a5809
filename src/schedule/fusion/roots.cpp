// The search goes backwards from the outputs. When it reaches an operation, it already knows which
// roots read it and at which indices, so it knows exactly what recomputing it would cost.

#include "schedule/fusion/roots.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include <fusile/interrupts.hpp>

#include "schedule/contractions.hpp"
#include "schedule/cost/budget.hpp"
#include "schedule/cost/profile.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/pieces.hpp"
#include "schedule/paging.hpp"

namespace fusile::schedule {
namespace {

using graph::is;

// A cast or an add on top of a load costs no more than loading a stored result would.
constexpr double negligible_cost = 2 * load_cost + 2;
// Each kernel keeps this many buffers free, for two results and the status words.
constexpr int reserved_buffers = 3;

// A kernel that writes the pieces of a Concat may be as long as this many others.
constexpr int max_kernels_replaced = 4;
// A slice is a sliver if its operand has this many times its elements.
constexpr int sliver_share = 16;

// A table of what follows from positions alone is worth a kernel if each entry costs as much as a
// math function, and is used this often.
constexpr double min_cost_of_table_entry = 20;
constexpr int min_uses_of_table_entry = 16;

enum Variable : int { row_variable, position_variable, first_gathered_variable };

class RootFinder {
public:
    RootFinder(const Program& program, const Target& target, bool fuse)
        : program_(program),
          target_(target),
          fuse_(fuse),
          requests_(program.values.size()),
          storing_(storing_around_contractions(program)),
          pieces_(program, [this](const Coordinate&) { return next_variable_++; }) {
        estimate_inlining();
        for (const ValueId output : program.outputs) {
            storing_[program.values[program.before_reshapes(output)].operation] = Storing::always;
        }
    }

    std::vector<FusionRoot> run() {
        for (int i = static_cast<int>(program_.operations.size()) - 1; i >= 0; --i) visit(i);
        std::reverse(roots_.begin(), roots_.end());
        return std::move(roots_);
    }

private:
    // For each root that reads a value, the indices at which it reads it.
    using Requests = std::map<int, std::set<Index>>;

    struct Usage {
        Estimate points;
        int pieces = 1;  // that it writes at each point
        int terms = 1;
        int scalars = 0;
        int buffers = 0;  // values that it reads and that have not been inlined so far
        Temporaries temporaries = {};
    };

    void estimate_inlining() {
        for (const Operation& operation : program_.operations) {
            const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
            double cost = elementwise != nullptr ? ir::info(elementwise->op).cost : 0;
            if (const auto* map = std::get_if<graph::Map>(&operation.primitive))
                cost = map->function->cost;
            if (is_piecewise(operation.primitive))
                cost = static_cast<double>(operation.operands.size() - 1);
            Dim largest = 1;
            int temporaries = 0;
            for (const ValueId operand : operation.operands) {
                cost += inline_cost_[program_.values[operand].operation];
                temporaries += temporaries_behind_[program_.values[operand].operation];
                largest = Dim::max(largest, footprint_[program_.values[operand].operation]);
            }
            const bool is_loaded =
                is<graph::Reduce>(operation.primitive) || is_in_memory(operation.primitive);
            inline_cost_.push_back(is_loaded ? load_cost : std::min(cost, 1e6));
            temporaries_behind_.push_back(
                is_loaded ? static_cast<int>(is_temporary(operation.first_result))
                          : std::min(temporaries, 2));
            // The footprint is the size of the largest tensor behind a result. A larger result
            // comes from broadcasting, even after a reduction, as in pairwise distances.
            const Dim size = program_.type(operation.first_result).size();
            const auto is_whole = [&](ValueId x) {
                return Estimate(footprint_[program_.values[x].operation]) >=
                       program_.type(x).size();
            };
            const bool has_whole_piece = is_piecewise(operation.primitive) &&
                                         std::ranges::any_of(operation.operands, is_whole);
            footprint_.push_back(is_in_memory(operation.primitive) || has_whole_piece
                                     ? size
                                     : Dim::min(size, largest));
            contiguous_axes_.push_back(is_loaded ? 1 : contiguous_axes_of(operation));
        }
    }

    // A bit for each axis, counted from the last, along which some tensor behind the result lies.
    std::uint64_t contiguous_axes_of(const Operation& operation) const {
        if (is<graph::Expand>(operation.primitive)) return 0;
        std::uint64_t axes = 0;
        for (const ValueId operand : operation.operands)
            axes |= contiguous_axes_[program_.values[operand].operation];
        const auto* permute = std::get_if<graph::Permute>(&operation.primitive);
        if (permute == nullptr) return axes;
        std::uint64_t permuted = 0;
        for (const int axis : permute->axes)
            permuted = 2 * permuted + (axes >> (std::ssize(permute->axes) - 1 - axis) & 1);
        return permuted;
    }

    // A reduction's lanes go one way, whereas an elementwise kernel reads tiles both ways. So what
    // mixes transposed tensors starts as a root, and the cost model says whether it stays one.
    bool crosses_a_reduction(int number) const {
        const Operation& operation = program_.operations[number];
        const auto reduces = [&](const auto& request) {
            return is<graph::Reduce>(
                program_.operations[roots_[request.first].operation].primitive);
        };
        return std::popcount(contiguous_axes_[number]) > 1 && storing_[number] != Storing::never &&
               is<graph::Elementwise>(operation.primitive) && !widens(operation) &&
               std::ranges::any_of(requests_[operation.first_result], reduces) &&
               Estimate(program_.type(operation.first_result).bytes()) >
                   profile_of(target_).cache_bytes;
    }

    bool is_temporary(ValueId value) const {
        const graph::Primitive& primitive = program_.producer(program_.owner_of(value)).primitive;
        return is<graph::Reduce>(primitive) ||
               (is_in_memory(primitive) && !is<graph::Input>(primitive));
    }

    void request(int root, ValueId value, Index index) {
        std::set<Index>& indices = requests_[value][root];
        if (indices.empty()) {
            ++usage_[root].buffers;
            if (is_temporary(value)) usage_[root].temporaries.add(program_.type(value).bytes());
        }
        indices.insert(std::move(index));
    }

    void visit(int number) {
        const Operation& operation = program_.operations[number];
        const graph::Primitive& primitive = operation.primitive;
        if (is<graph::Input, graph::Empty>(primitive)) return leave_to_be_read(operation);
        const bool required = storing_[number] == Storing::always ||
                              is<graph::Reduce, graph::Copy>(primitive) || is_in_memory(primitive);
        const std::string_view why =
            required || storing_[number] == Storing::never ? "" : reason_to_store(number);
        if (required || !why.empty() || crosses_a_reduction(number)) {
            leave_to_be_read(operation);
            return add_root(number, why);
        }
        for (const auto& [root, indices] : std::exchange(requests_[operation.first_result], {})) {
            --usage_[root].buffers;
            usage_[root].scalars += is<graph::Constant>(primitive) ? 1 : 0;
            for (const Index& index : indices) request_operands(root, operation, index);
        }
    }

    void leave_to_be_read(const Operation& operation) {
        for (int result = 0; result < operation.result_count; ++result) {
            const ValueId value = operation.first_result + result;
            for (const auto& [root, indices] : std::exchange(requests_[value], {})) {
                roots_[root].reads.push_back(value);
            }
        }
    }

    void add_root(int number, std::string_view why) {
        InterruptScope::poll();
        const Operation& operation = program_.operations[number];
        const int root = static_cast<int>(roots_.size());
        roots_.push_back({number, why, {}});
        if (is<graph::Reduce, graph::Scatter>(operation.primitive)) {
            const Rows rows(program_, operation);
            usage_.push_back({rows.count() * rows.length()});
            const Index element = rows.element(Index::variable(row_variable, rows.count()),
                                               Index::variable(position_variable, rows.length()));
            for (const ValueId operand : operation.operands) request(root, operand, element);
        } else if (is_opaque(operation.primitive)) {
            usage_.push_back({1});
            for (int i = 0; i < std::ssize(operation.operands); ++i) {
                if (constant_operand(program_, operation, i)) continue;
                const ValueId value = place_of_operand(program_, operation, i).value;
                storing_[program_.values[value].operation] = Storing::always;
                request(root, value, Index());
            }
        } else {
            request_elements(root, operation);
        }
    }

    void request_elements(int root, const Operation& operation) {
        const ValueId written =
            is_update(operation.primitive) ? operation.operands[1] : operation.first_result;
        const Operation* concat = even_concat_behind(program_, written, [](int) { return false; });
        const Dim size = program_.type(concat != nullptr ? concat->operands[0] : written).size();
        const Index element = Index::variable(row_variable, size);
        const std::vector<Index> places =
            concat != nullptr ? pieces_.places(*concat, element) : std::vector{element};
        usage_.push_back({.points = size, .pieces = static_cast<int>(places.size())});
        for (const Index& place : places) request_operands(root, operation, place);
    }

    void request_operands(int root, const Operation& operation, const Index& index) {
        if (is_piecewise(operation.primitive)) {
            for (const PieceRead& read : pieces_.reads(operation, index)) {
                usage_[root].terms += 1 + static_cast<int>(read.tests.size());
                request(root, read.value, read.index);
            }
            return;
        }
        if (!graph::is_view(operation.primitive)) {
            usage_[root].terms += static_cast<int>(operation.operands.size());
        }
        if (is<graph::Gather>(operation.primitive)) {
            const Index position =
                Index::variable(next_variable_++, indexed_extent(program_, operation));
            request(root, operation.operands[0],
                    indexed_element(program_, operation, index, position));
            return request(root, operation.operands[1], index);
        }
        for (const ValueId operand : operation.operands) {
            request(root, operand, operand_index(program_, operation, index));
        }
    }

    // Whether the operation casts to a wider type, in which case its operand is cheaper to store.
    bool widens(const Operation& operation) const {
        const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
        return elementwise != nullptr && elementwise->op == ir::Op::cast &&
               itemsize(program_.type(operation.operands[0]).dtype) <
                   itemsize(program_.type(operation.first_result).dtype);
    }

    // A kernel that writes several pieces takes the place of several, so it may be longer. Any
    // value that it has yet to inline might be one more scalar argument.
    bool has_room_for(const Usage& usage, std::ptrdiff_t terms) const {
        const int kernels = std::min(usage.pieces, max_kernels_replaced);
        return usage.terms + terms <= max_terms(target_) ||
               (usage.terms + terms <= kernels * max_terms(target_) &&
                usage.scalars + usage.buffers + terms <= target_.max_arguments / 2);
    }

    // Whether it computes nothing, so that its operand is the better one to store.
    static bool moves_elements(const Operation& operation) {
        return graph::is_view(operation.primitive) || is_piecewise(operation.primitive);
    }

    // Whether it is a small part of its operand, such as a border, and so far cheaper to store.
    bool is_sliver(const Operation& operation) const {
        return is<graph::Slice>(operation.primitive) &&
               sliver_share * Estimate(program_.type(operation.first_result).size()) <=
                   program_.type(operation.operands[0]).size();
    }

    // Whether it is small and costly, and broadcast widely, as the angles of a rotation are.
    bool is_worth_a_table(int number, const Estimate& evaluations) const {
        const graph::TensorType& type = program_.type(program_.operations[number].first_result);
        const TargetProfile& profile = profile_of(target_);
        const double cost = inline_cost_[number];
        return cost >= min_cost_of_table_entry &&
               evaluations >= min_uses_of_table_entry * Estimate(type.size()) &&
               Estimate(type.bytes()) <= profile.cache_bytes &&
               evaluations * (cost * profile.addition) > profile.launch * target_.compute_units;
    }

    // Beside a tensor of several pages, what a kernel reads and writes may be as large. That makes
    // more roots than it has to, and merging, which counts the pages, joins them again.
    int most_buffers_read(const graph::TensorType& inlined, bool has_repeats) const {
        const int usual = target_.max_buffers - reserved_buffers;
        if (!has_pages_ || has_repeats) return usual;
        const int tensors = target_.max_buffers / example_pages(inlined.bytes(), target_);
        // No kernel could read one such tensor and store another.
        return tensors < 2 ? usual : std::min(usual, tensors - 1);
    }

    // Returns why the operation should become a root, or nothing if it is better recomputed.
    std::string_view reason_to_store(int number) {
        const Operation& operation = program_.operations[number];
        const int operands = static_cast<int>(operation.operands.size());
        if (operands == 0) return "";
        const bool is_view = graph::is_view(operation.primitive);
        if (!fuse_ && !is_view) return "fusion is turned off";

        const graph::TensorType& type = program_.type(operation.first_result);
        const bool has_repeats = Estimate(type.size()) > footprint_[number];
        Estimate evaluations = 0;
        Estimate choosing = 0;
        for (const auto& [root, indices] : requests_[operation.first_result]) {
            const Usage& usage = usage_[root];
            for (const Index& index : indices) {
                if (!is<graph::Elementwise, graph::Map>(operation.primitive) &&
                    pieces_.resolved(index).depth() >= max_index_depth) {
                    return "the views that read it would need too many divisions";
                }
                evaluations += index.terms().empty() ? Estimate(1) : usage.points;
                if (is<graph::Concat>(operation.primitive))
                    choosing += usage.points *
                                cost_of_choosing(program_, operation, index,
                                                 pieces_.reads(operation, index).size(), target_);
            }
            if (is_view) continue;
            const Numerics& reader = program_.operations[roots_[root].operation].origin.numerics;
            if (!has_repeats && !operation.origin.numerics.rounds_like(reader))
                return "they were called under different options";
            if (!has_repeats && temporaries_behind_[number] > 1 && usage.temporaries.are_too_many())
                return "the kernel that reads it would keep too many tensors alive";
            if (!has_room_for(usage, std::ssize(indices) * operands)) {
                return "the kernel that reads it has reached the limit on ops";
            }
            if (usage.buffers + operands - 1 > most_buffers_read(type, has_repeats)) {
                return "the kernel that reads it has reached the device's limit on buffers";
            }
        }

        const double cost = inline_cost_[number];
        const Estimate storing =
            2 * profile_of(target_).additions_per_byte() * Estimate(type.bytes());
        if (choosing > storing && !has_repeats)
            return "choosing among its pieces for each use would cost more than storing it";
        if ((moves_elements(operation) && !is_sliver(operation)) || widens(operation) ||
            cost <= negligible_cost || (has_repeats && !is_worth_a_table(number, evaluations)))
            return "";
        const Estimate repeats = evaluations - type.size();
        return repeats * cost > storing
                   ? "recomputing it for each use would cost more than storing it"
                   : "";
    }

    const Program& program_;
    const Target& target_;
    bool fuse_;
    bool has_pages_ = has_pages(program_, target_);
    std::vector<Requests> requests_;   // by value
    std::vector<Storing> storing_;     // by operation
    std::vector<double> inline_cost_;  // by operation: cost of one element, inlined ops included
    std::vector<Dim> footprint_;       // by operation
    std::vector<int> temporaries_behind_;  // by operation: temporaries read if inlined, up to 2
    std::vector<std::uint64_t> contiguous_axes_;  // by operation
    Pieces pieces_;
    std::vector<FusionRoot> roots_;
    std::vector<Usage> usage_;  // by root
    int next_variable_ = first_gathered_variable;
};

}  // namespace

std::vector<FusionRoot> find_fusion_roots(const Program& program, const Target& target, bool fuse) {
    return RootFinder(program, target, fuse).run();
}

}  // namespace fusile::schedule
