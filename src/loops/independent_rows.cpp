// The rows spread from one tensor to the stages that access it, and from those to their other
// tensors. Each step of that is a guess, and a last check of every access proves the result.

#include "loops/independent_rows.hpp"

#include <algorithm>

namespace fusile::loops {
namespace {

using graph::Index;
using Role = LoopTensor::Role;

// Each candidate costs a walk over the body.
constexpr std::size_t max_row_candidates = 12;
// No device has room on chip for more.
constexpr std::int64_t max_row_elements = 1 << 16;
// A tensor of which each pass changes a part is worth keeping on chip only if it is this small.
constexpr std::int64_t max_updated_elements = 64;

std::vector<RowAxes> axes_of(const SequentialNest& loop, int tensor) {
    const Dims& shape = loop.tensors[tensor].type.shape;
    const Dims strides = contiguous_strides(shape);
    std::vector<RowAxes> all;
    for (std::size_t first = 0; first < shape.size(); ++first) {
        Dim rows = 1;
        for (std::size_t last = first; last < shape.size() && !known_equal(shape[first], 1);
             ++last) {
            rows *= shape[last];
            if (!known_equal(shape[last], 1)) all.push_back({tensor, rows, strides[last]});
        }
    }
    return all;
}

bool depends_on(const Index& index, int variable) {
    bool depends = false;
    index.for_each_variable([&](int other) { depends |= other == variable; });
    return depends;
}

// A masked load's index is in range only where its masks hold. With a variable in the place of each
// masked coordinate, its bounds say so.
class MaskedIndex {
public:
    MaskedIndex(const Nest& stage, const Term& access) : index_(access.index) {
        for (const int input : access.inputs) {
            const Term& mask = stage.terms[input];
            if (mask.kind != Term::Kind::inside || mask.index.terms().empty()) continue;
            const auto& [digit, step] = mask.index.terms().front();
            const auto part = std::ranges::find(index_.terms(), digit, &Index::Term::digit);
            if (part == index_.terms().end() || !known_multiple(part->scale, step)) continue;
            const Dim scale = part->scale / step;
            const int variable = first_position_variable + input;
            index_ = index_ + (Index::variable(variable, mask.extent) + mask.index * -1) * scale;
            coordinates_.emplace_back(variable, mask.index);
        }
    }

    const Index& bounded() const { return index_; }
    /// Puts the coordinates back, in an index that was derived from the bounded one.
    Index restore(Index index) const {
        for (const auto& [variable, coordinate] : coordinates_)
            index = index.substitute(variable, coordinate);
        return index;
    }

private:
    Index index_;
    std::vector<std::pair<int, Index>> coordinates_;
};

class RowSplitter {
public:
    RowSplitter(SequentialNest whole, const Dim& rows)
        : loop_(std::move(whole)), is_split_(loop_.stages.size()) {
        loop_.rows = rows;
    }

    const SequentialNest& loop() const { return loop_; }

    bool try_to_split(const RowAxes& axes) {
        loop_.tensors[axes.tensor].row_stride = axes.stride;
        for (bool has_spread = true; std::exchange(has_spread, false);) {
            for (std::size_t stage = 0; stage < is_split_.size(); ++stage) {
                if (!is_split_[stage] && try_to_split(loop_.stages[stage]))
                    is_split_[stage] = has_spread = true;
                has_spread |= is_split_[stage] && spread_to_tensors(loop_.stages[stage]);
            }
        }
        return are_rows_independent();
    }

    std::optional<SequentialNest> finish() && {
        for (int number = 0; number < std::ssize(loop_.tensors); ++number) {
            if (!try_to_place(number)) return std::nullopt;
        }
        for (Nest& stage : loop_.stages) {
            for (Dim& extent : stage.extents) {
                const std::optional<std::int64_t> value = small_value(extent, max_row_elements);
                if (!value) return std::nullopt;
                extent = *value;
            }
            for (Term& term : stage.terms) {
                if (!term.accesses_memory()) continue;
                const LoopTensor& tensor = loop_.tensor_of(stage, term);
                if (tensor.on_chip > 0 && tensor.row_stride)
                    term.index = row_of(stage) * tensor.on_chip + *place_in_row(stage, term);
            }
        }
        return std::move(loop_);
    }

private:
    Index row_of(const Nest& stage) const {
        return Index::variable(row_loop_of(stage), loop_.rows);
    }

    // Splits the parallel loop, if a tensor that has rows shows where.
    bool try_to_split(Nest& stage) const {
        for (const Term& term : stage.terms) {
            if (!term.accesses_memory()) continue;
            const std::optional<Dim>& stride = loop_.tensor_of(stage, term).row_stride;
            if (!stride) continue;
            const Index row =
                MaskedIndex(stage, term).bounded().divide(*stride).first.divide(loop_.rows).second;
            if (row.terms().size() != 1 || !row.terms()[0].digit.is_of(parallel)) continue;
            const Dim divisor = row.terms()[0].digit.divisor;
            if (!known_multiple(stage.extents[parallel], divisor * loop_.rows)) continue;
            stage = with_rows(stage, divisor);
            return true;
        }
        return false;
    }

    Nest with_rows(const Nest& stage, const Dim& divisor) const {
        Nest split = stage;
        split.terms.clear();
        split.extents[parallel] = stage.extents[parallel] / loop_.rows;
        const auto [high, low] = Index::variable(parallel, split.extents[parallel]).divide(divisor);
        const Index counter = (high * loop_.rows + row_of(stage)) * divisor + low;
        for (Term term : stage.terms) {
            term.index = term.index.substitute(parallel, counter);
            split.add(std::move(term));
        }
        return split;
    }

    bool spread_to_tensors(const Nest& stage) {
        bool has_spread = false;
        for (const Term& term : stage.terms) {
            if (!term.accesses_memory()) continue;
            LoopTensor& tensor = loop_.tensors[loop_.tensor_number(stage, term)];
            for (const auto& [digit, scale] : term.index.terms()) {
                if (!tensor.is_written() || tensor.row_stride || !digit.is_of(row_loop_of(stage)) ||
                    !known_at_most(1, scale) ||
                    !known_multiple(tensor.type.size(), scale * loop_.rows))
                    continue;
                tensor.row_stride = scale;
                has_spread = true;
            }
        }
        return has_spread;
    }

    // The position of an element among those of its row, provided that this is the stage's row.
    std::optional<Index> place_in_row(const Nest& stage, const Term& access) const {
        const Dim& stride = *loop_.tensor_of(stage, access).row_stride;
        const MaskedIndex index(stage, access);
        const auto [high, low] = index.bounded().divide(stride);
        const auto [outer, row] = high.divide(loop_.rows);
        const Index place = index.restore(outer * stride + low);
        if (row != row_of(stage) || depends_on(place, row_loop_of(stage))) return std::nullopt;
        return place;
    }

    bool are_rows_independent() const {
        for (std::size_t number = 0; number < is_split_.size(); ++number) {
            const Nest& stage = loop_.stages[number];
            for (const Term& term : stage.terms) {
                if (!term.accesses_memory()) continue;
                const LoopTensor& tensor = loop_.tensor_of(stage, term);
                if (tensor.row_stride
                        ? !place_in_row(stage, term)
                        : tensor.is_written() && is_split_[number] &&
                              (term.writes() || depends_on(term.index, row_loop_of(stage))))
                    return false;
            }
        }
        return true;
    }

    bool is_loaded(int tensor) const {
        return std::ranges::any_of(loop_.stages, [&](const Nest& stage) {
            return std::ranges::any_of(stage.terms, [&](const Term& term) {
                return term.kind == Term::Kind::load && loop_.tensor_number(stage, term) == tensor;
            });
        });
    }

    bool try_to_place(int number) {
        LoopTensor& tensor = loop_.tensors[number];
        if (!tensor.is_written()) return true;
        const bool is_updated = tensor.role == Role::updated;
        const bool is_condition = !loop_.count && number == loop_.condition;
        // Such as a scan's stacked outputs. If the rows share it, the first row writes it.
        if (is_updated && !is_condition && !is_loaded(number)) return true;

        const Dim elements = tensor.type.size() / (tensor.row_stride ? loop_.rows : 1);
        tensor.on_chip =
            small_value(elements, is_updated ? max_updated_elements : max_row_elements).value_or(0);
        if (tensor.on_chip == 0)
            return is_updated && !is_condition && (tensor.row_stride || known_equal(loop_.rows, 1));
        return !tensor.row_stride || small_value(*tensor.row_stride, tensor.on_chip);
    }

    SequentialNest loop_;
    std::vector<bool> is_split_;  // by stage
};

}  // namespace

std::vector<RowAxes> row_candidates(const SequentialNest& whole) {
    std::vector<RowAxes> candidates;
    // The axes of an updated tensor come last, since one of them is likely that of the passes.
    for (const Role role : {Role::state, Role::updated}) {
        for (int tensor = 0; tensor < std::ssize(whole.tensors); ++tensor) {
            if (whole.tensors[tensor].role != role) continue;
            for (const RowAxes& axes : axes_of(whole, tensor)) {
                const bool is_new = std::ranges::none_of(candidates, [&](const RowAxes& other) {
                    return known_equal(other.rows, axes.rows) &&
                           known_equal(other.stride, axes.stride);
                });
                if (is_new && candidates.size() < max_row_candidates) candidates.push_back(axes);
            }
        }
    }
    std::ranges::stable_sort(
        candidates, [](const RowAxes& a, const RowAxes& b) { return Estimate(a.rows) > b.rows; });
    candidates.emplace_back();
    return candidates;
}

std::optional<SequentialNest> split_into_rows(const SequentialNest& whole, const RowAxes& axes) {
    RowSplitter splitter(whole, axes.rows);
    if (known_equal(axes.rows, 1)) return std::move(splitter).finish();
    if (!splitter.try_to_split(axes)) return std::nullopt;

    // Parts of the state that have nothing to do with the first may have the same rows.
    for (int tensor = 0; tensor < std::ssize(whole.tensors); ++tensor) {
        const Role role = whole.tensors[tensor].role;
        if (role != Role::state && role != Role::updated) continue;
        for (const RowAxes& other : axes_of(whole, tensor)) {
            if (splitter.loop().tensors[tensor].row_stride || !known_equal(other.rows, axes.rows))
                continue;
            if (RowSplitter further = splitter; further.try_to_split(other))
                splitter = std::move(further);
        }
    }
    return std::move(splitter).finish();
}

}  // namespace fusile::loops
