// Each thread computes one row, all of whose elements are terms of their own. The elements of a row
// lie side by side in memory, so a GPU's thread accesses them in packs. A CPU accesses a vector
// from each of its lanes' rows, and transposes that square in registers.

#include <algorithm>

#include "kernel/dsl/control.hpp"
#include "loops/lower/small_matrices.hpp"

namespace fusile::loops {
namespace {

using graph::Index;
using lang::Expr;

constexpr std::int64_t max_row_stride = 512;

// The loads, or the stores, of one row of a buffer.
struct RowAccesses {
    Index start;
    std::int64_t alignment;                  // `start` is a multiple of it
    std::map<std::int64_t, int> terms = {};  // by their places in the row
};

class UnrolledRowWriter {
public:
    UnrolledRowWriter(const Nest& nest, const Schedule& schedule, const Target& target,
                      const Numbering& numbering, Arguments& arguments)
        : nest_(nest),
          target_(target),
          threads_(schedule.group_size()),
          zero_(arguments.literal(0)),
          count_(arguments.size(nest.extents[parallel])),
          first_(lang::group_id(arguments.index_dtype()) * threads_),
          lane_(lang::local_id(arguments.index_dtype())),
          is_full_(known_multiple(nest.extents[parallel], threads_)),
          split_nest_(apply_loop_splits(nest, schedule.loop_splits())),
          tiles_(split_nest_, schedule, numbering, arguments, zero_, zero_) {
        arguments.compile_in_small_sizes();
        for (int id = 0; id < std::ssize(nest.terms); ++id) note_access(id);
    }

    void write() {
        if (is_full_) return write_row(true);
        const Expr exists = first_ + lane_ < count_;
        if (target_.processor == Processor::cpu) return write_row(exists);
        lang::when(exists, [&] { write_row(true); });
    }

private:
    void note_access(int id) {
        const Term& term = split_nest_.terms[id];
        const auto parts = term.index.terms();
        // A gathered row lies side by side too, but only a GPU's thread reads it by itself.
        const bool is_gathered = target_.processor == Processor::gpu &&
                                 term.kind == Term::Kind::load && term.inputs.size() == 1 &&
                                 split_nest_.terms[term.inputs[0]].kind == Term::Kind::position;
        if (!term.accesses_memory() ||
            term.inputs.size() != (term.writes() || is_gathered ? 1U : 0U) || parts.size() > 1 ||
            (!parts.empty() &&
             (!parts[0].digit.is_lowest() || parts[0].digit.wraps() || parts[0].digit.nested)))
            return;
        // What all the rows share is one long row.
        const Dim stride = parts.empty() ? max_row_stride : parts[0].scale;
        if (stride.is_symbolic() || stride < 2 || stride > max_row_stride) return;
        const Dim place = term.index.offset() % stride;
        if (place.is_symbolic() || place < 0) return;
        const Index start = term.index + Index(-place);
        auto& row = rows_.try_emplace({term.buffer, start}, RowAccesses{start, stride.value()})
                        .first->second;
        if (row.terms.emplace(place.value(), id).second) row_of_.emplace(id, &row);
    }

    void write_row(Expr exists) {
        slot_ = {zero_, first_ + lane_, exists, exists};
        tiles_.enter(parallel, {{slot_}});
        for (int id = 0; id < std::ssize(nest_.terms); ++id) {
            if (!nest_.terms[id].writes() && !tiles_.is_known(id)) access(id);
        }
        const auto store_all = [&] {
            for (int id = 0; id < std::ssize(nest_.terms); ++id) {
                if (nest_.terms[id].writes() && !tiles_.is_known(id)) access(id);
            }
        };
        if (exists.is_number()) return store_all();
        // Masked stores are slow on some CPUs.
        const auto store_where = [&](Expr valid) {
            slot_.valid = slot_.outer_valid = valid;
            tiles_.within(parallel, {{slot_}}, store_all);
        };
        lang::when(
            first_ + threads_ <= count_, [&] { store_where(true); }, [&] { store_where(exists); });
    }

    // Computes the term, and with an access, those of its neighbours that it can bring along.
    void access(int id) {
        const auto found = row_of_.find(id);
        if (found == row_of_.end()) return tiles_.compute(id);
        const RowAccesses& row = *found->second;
        const std::int64_t place = (split_nest_.terms[id].index + row.start * -1).offset().value();
        const bool is_done = target_.processor == Processor::cpu ? access_square(row, place)
                                                                 : access_pack(row, place);
        if (!is_done) tiles_.compute(id);
    }

    // How many of `width` places from `first` are accessed, or 0 if they cannot be accessed at
    // once.
    static std::ptrdiff_t count_in(const RowAccesses& row, std::int64_t first, int width,
                                   bool writes) {
        if (first < row.terms.begin()->first || first + width > row.terms.rbegin()->first + 1)
            return 0;
        const auto count =
            std::distance(row.terms.lower_bound(first), row.terms.lower_bound(first + width));
        return writes && count < width ? 0 : count;
    }

    Tuple values_to_store(const RowAccesses& row, std::int64_t first, int width) const {
        Tuple values;
        for (int i = 0; i < width; ++i)
            values.push_back(tiles_.at(nest_.terms[row.terms.at(first + i)].inputs[0], {}).front());
        return values;
    }

    void define(const RowAccesses& row, std::int64_t first, std::span<const Expr> values) {
        for (const Expr value : values) {
            const auto term = row.terms.find(first++);
            if (term != row.terms.end() && !tiles_.is_known(term->second))
                tiles_.define(term->second, {{value}});
        }
    }

    bool access_pack(const RowAccesses& row, std::int64_t place) {
        const int id = row.terms.at(place);
        const Term& term = nest_.terms[id];
        int width = std::min(target_.access_bytes / static_cast<int>(itemsize(term.dtype)), 4);
        for (; width > 1; width /= 2) {
            const std::int64_t first = place - place % width;
            if (row.alignment % width != 0 || count_in(row, first, width, term.writes()) < 2)
                continue;
            const Expr index = tiles_.index_at(id, {}) - (place - first);
            const Tuple values = term.writes() ? values_to_store(row, first, width)
                                               : tiles_.buffer_of(id).load_vector(index, width);
            if (term.writes()) tiles_.buffer_of(id).store_vector(index, values);
            define(row, first, values);
            return true;
        }
        return false;
    }

    // The last square of a row overlaps the one before. A row shorter than a vector is masked.
    bool access_square(const RowAccesses& row, std::int64_t place) {
        const int id = row.terms.at(place);
        const Term& term = nest_.terms[id];
        const std::int64_t begin = row.terms.begin()->first;
        const std::int64_t end = row.terms.rbegin()->first + 1;
        const int width = static_cast<int>(std::min<std::int64_t>(threads_, end - begin));
        const std::int64_t first = std::min(place - (place - begin) % width, end - width);
        if (row.start.terms().empty() || is_complex(term.dtype) ||
            2 * count_in(row, first, width, term.writes()) <= threads_)
            return false;

        Tuple square;
        if (term.writes()) {
            square = values_to_store(row, first, width);
            define(row, first, square);
            square.resize(threads_, square.back());
            square = transposed(std::move(square), lane_);
        }
        const Expr in_row = width == threads_ ? Expr(true) : lane_ < width;
        for (int i = 0; i < threads_; ++i) {
            const Expr own = slot_.valid.is_number() ? first_ + i : minimum(first_ + i, count_ - 1);
            const Expr index =
                tiles_.evaluate_at(row.start, parallel, {zero_, own, true, true}) + lane_ + first;
            if (!term.writes()) {
                square.push_back(tiles_.buffer_of(id).load(index, in_row));
            } else {
                tiles_.buffer_of(id).store(
                    index, square[i],
                    slot_.valid.is_number() ? in_row : in_row && first_ + i < count_);
            }
        }
        if (term.writes()) {
            lang::barrier();
        } else {
            const Tuple elements = transposed(std::move(square), lane_);
            define(row, first, std::span(elements).first(width));
        }
        return true;
    }

    const Nest& nest_;
    const Target& target_;
    int threads_;
    Expr zero_;
    Expr count_;
    Expr first_;  // the group's first row
    Expr lane_;
    bool is_full_;  // whether every thread has a row
    Nest split_nest_;
    Tiles tiles_;
    Slot slot_{0, 0, true, true};
    std::map<std::pair<int, Index>, RowAccesses> rows_;  // by buffer and start
    std::map<int, const RowAccesses*> row_of_;           // by term
};

}  // namespace

void write_unrolled_rows(const Nest& nest, const Schedule& schedule, const Target& target,
                         const Numbering& numbering, Arguments& arguments) {
    UnrolledRowWriter(nest, schedule, target, numbering, arguments).write();
}

}  // namespace fusile::loops
