#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "schedule/emit/arguments.hpp"
#include "schedule/policy/tiling.hpp"

namespace fusile::schedule {

/// One position of a loop, as an invocation has it.
struct Slot {
    lang::Expr outer;
    lang::Expr inner;
    lang::Expr outer_valid;  // enough for what does not depend on `inner`
    lang::Expr valid;
    lang::Expr is_own = true;  // or else it only repeats another unit's position
};

/// The positions that an invocation has at once.
struct Step {
    std::vector<Slot> slots;
    int vector = 1;          // each `vector` slots in turn are neighbours, from a multiple of it
    bool is_ragged = false;  // whether such a pack may be only partly valid
    /// Of a step of a run: where its first lane is, and where the valid ones end, if any does.
    std::optional<lang::Expr> first = {};
    std::optional<lang::Expr> end = {};

    /// The length of the pack that starts at this slot. After the packs a peeled row has a slot
    /// alone.
    int pack_at(int slot) const { return slot + vector <= std::ssize(slots) ? vector : 1; }
};

/// Writes the loops of a Walk into the kernel.
class Walker {
public:
    using Body = std::function<void(const Step&)>;

    /// `member` is this invocation's place among the walk's members.
    Walker(const Walk& walk, lang::Expr member, Arguments& arguments);

    /// For a walk that has a phase: its value, for a value of the outer part.
    void set_phase(std::function<lang::Expr(lang::Expr outer)> phase) { phase_ = std::move(phase); }
    /// A slot's place in its row, plus what makes whole accesses start at multiples of their size.
    lang::Expr aligned_place(const Slot& slot) const;

    /// Takes only this unit.
    void restrict_to(lang::Expr unit);
    /// Takes only the units from `first` up to `end`.
    void restrict_to(lang::Expr first, lang::Expr end);

    /// Traces `body` once for each kind of step. `after_run` follows each run, if there are
    /// several.
    void run(const Body& body, const std::function<void()>& after_run = {}) const;
    bool has_several_runs() const {
        return walk_.style == Walk::Style::runs && end_unit_.has_value();
    }

    /// Of a resident walk.
    Step only_step() const;
    /// Where the run starts, for a walk that is restricted to one.
    lang::Expr run_start() const { return locate(first_unit_).inner; }
    /// What this invocation has in place of the slot in the next unit, or else near the end.
    Slot following(const Slot& slot) const;

    /// For a walk that is restricted to one tile of runs: a slot's place in the tile, row by row.
    lang::Expr place_in_tile(const Slot& slot) const;
    /// The same place a few rows further on, or else in the last row.
    Slot further_down(const Slot& slot) const;
    /// Goes through that tile in squares with a side of `members`. `body` gets the first element of
    /// each column of one, and whether this invocation's row has it; and then the square's rows.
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
    Step strands_of(lang::Expr unit) const;
    void walk_run(const Place& place, const Body& body) const;
    void walk_exactly(lang::Expr end_unit, const Body& body) const;

    Walk walk_;
    std::function<lang::Expr(lang::Expr)> phase_;
    lang::Expr member_;
    lang::Expr zero_;
    lang::Expr inner_extent_;
    lang::Expr piece_length_;  // of a pack, a tile or a run
    lang::Expr count_;         // of the packs, of all strands' positions or, for tiles, of the rows
    /// If there are several rows of several pieces: the number of those that are gone through
    /// first.
    std::optional<Divisor> fastest_;
    lang::Expr first_unit_;
    std::optional<lang::Expr> end_unit_;  // unless there is just one
};

}  // namespace fusile::schedule
