#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "kernel/dsl/memory.hpp"
#include "loops/borders.hpp"
#include "loops/channels.hpp"
#include "loops/lower/combine.hpp"
#include "loops/lower/loop_emitter.hpp"

namespace fusile::loops {

/// A point of a tile, given as the number of a slot in each loop's current step.
using Point = std::array<int, max_loops>;

/// For each operation, the numbers of its first scalar and its first index check in the plan.
struct Numbering {
    std::vector<int> scalars;
    std::vector<int> checks;
};

/// The values of a nest's terms at the current place in the kernel. A term has one value for each
/// combination of its loops' slots. That tile stays in registers until one of those loops moves on.
class Tiles {
public:
    /// Declares the kernel's buffers: the nest's, then the status words if it checks an index. The
    /// loops of `nest` must already be split.
    Tiles(const Nest& nest, const Schedule& schedule, const Numbering& numbering,
          Arguments& arguments, lang::Expr thread, lang::Expr chunk);
    /// The same, on arrays that the kernel has declared.
    Tiles(const Nest& nest, const Schedule& schedule, const Numbering& numbering,
          Arguments& arguments, lang::Expr thread, std::vector<lang::Array> arrays);

    void enter(Loop loop, Step step) { steps_[loop] = std::move(step); }
    const Step& step(Loop loop) const;
    /// Enters a step for the duration of `body`, and then forgets what was computed in it.
    void within(Loop loop, const Step& step, const std::function<void()>& body);
    /// The same, without entering a step.
    void scoped(const std::function<void()>& body);

    bool is_entered(Loop loop) const { return steps_[loop].has_value(); }
    /// Whether the kernel is inside all of the term's loops.
    bool can_compute(int term) const;
    bool is_known(int term) const { return !tiles_[term].empty(); }

    /// Computes any term but a reduction. Its inputs must be known.
    void compute(int term);
    /// Gives a term its values: one tuple for each of `points(term)`.
    void define(int term, std::vector<Tuple> values) { tiles_[term] = std::move(values); }

    std::vector<Point> points(int term) const;
    const Tuple& at(int term, Point point) const { return tiles_[term][place(term, point)]; }
    const Slot& slot(Loop loop, Point point) const { return step(loop).slots[point[loop]]; }

    lang::Expr is_valid(int term, Point point) const;
    lang::Expr index_at(int term, Point point);

    /// Combines a reduction's inputs over the slots of its loop, at one point of its result.
    Tuple reduce_step(int reduction, Point point) const;

    /// Evaluates an index that does not depend on data, as if `loop` were at `slot`.
    lang::Expr evaluate_at(const graph::Index& index, Loop loop, const Slot& slot,
                           Point point = {});
    /// Whether this value of the lanes' outer part has an interior.
    lang::Expr has_interior(lang::Expr outer);
    const lang::Array& buffer_of(int term) const { return buffers_[nest_.terms[term].buffer]; }
    /// Prefetches, for another row, what this step of the reduced loop loads.
    void prefetch(const Slot& row);
    /// Prefetches what is loaded and stored along the parallel loop at this position, which is
    /// valid.
    void prefetch_run(const Slot& place);

private:
    bool is_run(const Term& term, Loop loop, std::int64_t alignment) const;
    std::size_t place(int term, Point point) const;

    lang::Expr evaluate(const graph::Index& index, const Term& term, Point point,
                        std::optional<DType> narrower = {});
    lang::Expr evaluate(const graph::Digit& digit, const Term& term, Point point);
    lang::Expr variable(int id, const Term& term, Point point) const;

    /// The term as it is in the interior, if the kernel is there.
    const InteriorTerm* in_interior(int id) const;
    lang::Expr extent_of(int id);
    lang::Expr test_range(int id, Point point);
    lang::Expr fold_coordinate(int id, Point point);

    Tuple inputs_at(int id, Point point) const;
    lang::Expr compute_at(int term, Point point);
    Tuple check_position(int term, Point point);
    lang::Expr may_write(int term, Point point) const;
    void access_packs(int term);
    /// Returns false if the term is no ShiftedLoad.
    bool try_to_shift_packs(int term);
    void load_channels(int term, const std::vector<Channel>& channels);
    void store_channels(int term, const std::vector<Channel>& channels);
    void access_transposed_rows(int term);

    const Nest& nest_;
    const Schedule& schedule_;
    const Numbering& numbering_;
    Arguments& arguments_;
    lang::Expr thread_;
    lang::Expr chunk_;
    std::vector<Loops> inner_loops_;
    std::vector<InteriorTerm> interior_;  // empty unless a border is peeled
    std::vector<lang::Array> buffers_;
    PerLoop<std::optional<Step>> steps_;
    std::vector<std::vector<Tuple>> tiles_;
    /// The elements so far of each pack of pixels that is being stored, by buffer, index and slot.
    std::map<std::tuple<int, graph::Index, int>, std::map<int, lang::Expr>> unstored_;

    // Equal parts of indices share their arguments, so that the passes can merge them.
    std::map<graph::Index::Term, lang::Expr> scales_;
    std::map<graph::Index, lang::Expr> offsets_;
    std::map<std::pair<graph::Digit, bool>, Divisor> divisors_;
    std::map<int, lang::Expr> extents_;        // by term
    std::map<int, lang::Expr> check_numbers_;  // by position term
};

}  // namespace fusile::loops
