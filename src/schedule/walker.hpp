#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "schedule/arguments.hpp"
#include "schedule/tiling.hpp"

namespace fusile::schedule {

/// One position of a loop, as an invocation has it.
struct Slot {
    lang::Expr outer;
    lang::Expr inner;
    lang::Expr outer_valid;  // enough for what does not depend on `inner`
    lang::Expr valid;
};

/// The positions that an invocation has at once.
struct Step {
    std::vector<Slot> slots;
    int vector = 1;          // each `vector` slots in turn are neighbours, from a multiple of it
    bool is_ragged = false;  // whether such a pack may be only partly valid
};

/// Writes the loops of a Walk into the kernel.
class Walker {
public:
    using Body = std::function<void(const Step&)>;

    /// `member` is this invocation's place among the walk's members.
    Walker(const Walk& walk, lang::Expr member, Arguments& arguments);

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

private:
    struct Place {
        lang::Expr outer;
        lang::Expr inner;
    };

    Place locate(lang::Expr piece) const;
    /// Where one of this invocation's packs starts, and whether there is one.
    std::pair<Place, lang::Expr> pack_in_turn(lang::Expr unit, int copy) const;
    std::pair<Place, lang::Expr> pack_of_tile(lang::Expr unit, int copy) const;
    Step packs_of(lang::Expr unit) const;
    void walk_run(lang::Expr unit, const Body& body) const;

    Walk walk_;
    lang::Expr member_;
    lang::Expr zero_;
    lang::Expr inner_extent_;
    lang::Expr piece_length_;  // of a pack, a tile or a run
    lang::Expr count_;         // of the packs or, for tiles, of the rows
    /// If there are several rows of several pieces: the number of those that are gone through
    /// first.
    std::optional<Divisor> fastest_;
    lang::Expr first_unit_;
    std::optional<lang::Expr> end_unit_;  // unless there is just one
};

}  // namespace fusile::schedule
