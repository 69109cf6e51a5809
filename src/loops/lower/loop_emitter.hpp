#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "loops/lower/arguments.hpp"
#include "loops/schedule.hpp"

namespace fusile::loops {

/// One position of a loop, as one thread sees it.
struct Slot {
    lang::Expr outer;
    lang::Expr inner;
    lang::Expr outer_valid;  // the mask for terms that do not depend on `inner`
    lang::Expr valid;
    lang::Expr is_own = true;  // false if it only repeats another unit's position
};

/// The positions that a thread works on at once.
struct Step {
    std::vector<Slot> slots;
    int vector = 1;          // the slots form aligned packs of this many consecutive positions
    bool is_ragged = false;  // whether such a pack may be only partly valid
    /// In a run, the position of the first lane, and the end of the valid lanes if the step is
    /// masked.
    std::optional<lang::Expr> first = {};
    std::optional<lang::Expr> end = {};
    bool is_interior = false;  // whether it lies between the ends of a PeelBorder

    /// The length of the pack that starts at this slot. A peeled row has a single slot after its
    /// packs.
    int pack_at(int slot) const { return slot + vector <= std::ssize(slots) ? vector : 1; }
};

/// Emits the loops of a LoopMapping into the kernel.
class LoopEmitter {
public:
    using Body = std::function<void(const Step&)>;

    /// `thread` is this thread's number among those that share the loop.
    LoopEmitter(const LoopMapping& mapping, lang::Expr thread, Arguments& arguments);

    /// Gives the function that evaluates the mapping's alignment offset for a value of the outer
    /// part.
    void set_alignment_offset(std::function<lang::Expr(lang::Expr outer)> alignment_offset) {
        alignment_offset_ = std::move(alignment_offset);
    }
    /// Peels the mapping's border. `has_interior` tests a value of the outer part.
    void peel_border(std::function<lang::Expr(lang::Expr outer)> has_interior,
                     Arguments& arguments);
    /// A slot's position in its row, shifted so that vector accesses start at multiples of their
    /// size.
    lang::Expr aligned_place(const Slot& slot) const;

    /// Takes only this unit.
    void restrict_to(lang::Expr unit);
    /// Takes only the units from `first` up to `end`.
    void restrict_to(lang::Expr first, lang::Expr end);

    /// Traces `body` once for each kind of step. `after_run` follows each run, if there are
    /// several.
    void run(const Body& body, const std::function<void()>& after_run = {}) const;
    bool has_several_runs() const {
        return mapping_.style == LoopMapping::Style::runs && end_unit_.has_value();
    }

    /// Returns the single step of a resident mapping.
    Step only_step() const;
    /// Where the run starts, if the loop is restricted to one run.
    lang::Expr run_start() const { return locate(first_unit_).inner; }
    /// The slot that this thread will have in the next unit, clamped to the end of the loop.
    Slot following(const Slot& slot) const;

    /// A slot's row-major index in its tile, if the loop is restricted to one tile of runs.
    lang::Expr place_in_tile(const Slot& slot) const;
    /// The same column a few rows further down, clamped to the last row.
    Slot further_down(const Slot& slot) const;
    /// Goes through that tile in squares with a side of `threads`. `body` gets two steps. The slots
    /// of `columns` are the top of each column, valid if this thread's row exists. The slots of
    /// `rows` are this thread's element of each row.
    void for_each_square(
        const std::function<void(const Step& columns, const Step& rows)>& body) const;

private:
    struct Place {
        lang::Expr outer;
        lang::Expr inner;
    };

    struct Pack {
        Place start;
        lang::Expr exists;
    };

    struct Interior {
        lang::Expr begin;
        lang::Expr end;
        std::function<lang::Expr(lang::Expr)> exists;
    };

    Place locate(lang::Expr piece) const;
    Pack pack_numbered(lang::Expr number) const;
    Pack pack_of_tile(lang::Expr unit, int copy) const;
    Step step_of(const std::vector<Pack>& packs) const;
    Step packs_from(lang::Expr first, bool is_first_there) const;
    Step packs_of(lang::Expr unit) const;
    /// How many elements of a row come before its first whole access.
    lang::Expr head(lang::Expr outer) const;
    lang::Expr whole_packs() const;
    Slot peeled_slot() const;
    Step interleaved_rows_of(lang::Expr unit) const;
    void emit_run(const Place& place, const Body& body) const;
    void emit_shifted_run(const Place& place, const Body& body) const;
    void emit_exact_loop(lang::Expr end_unit, const Body& body) const;

    LoopMapping mapping_;
    std::function<lang::Expr(lang::Expr)> alignment_offset_;
    lang::Expr thread_;
    lang::Expr zero_;
    lang::Expr inner_extent_;
    lang::Expr piece_length_;  // of a pack, a tile or a run
    lang::Expr count_;         // packs, or interleaved positions, or rows if the loop is tiled
    /// Divides by the number of pieces in a row, if there are several rows of several pieces.
    std::optional<Divisor> pieces_per_row_;
    std::optional<Interior> interior_;
    lang::Expr first_unit_;
    std::optional<lang::Expr> end_unit_;  // empty if there is just one unit
};

}  // namespace fusile::loops
