// Reading pads and concatenations in place: which of their pieces an element may come from.
//
// Where bounds do not settle that, a coordinate is tested against the piece's extent, or folded
// into it. The result is a new index variable, whose range lets later divisions cancel.
#pragma once

#include <functional>
#include <map>
#include <tuple>
#include <vector>

#include "base/types/target.hpp"
#include "schedule/fusion/access.hpp"

namespace fusile::schedule {

/// A position along one axis of a piece, which may lie beyond it.
struct Coordinate {
    Index index;
    Dim extent;
    graph::Border border;

    /// Whether its variable is just `index`, and is meaningless where that is out of range.
    bool is_tested() const { return border == graph::Border::constant; }
};

/// An element of an operand, which is chosen if these tested coordinates are all in range.
struct PieceRead {
    ValueId value;
    Index index;
    std::vector<int> tests = {};  // their variables
};

class Pieces {
public:
    /// Returns an unused variable for the coordinate.
    using NewVariable = std::function<int(const Coordinate&)>;

    Pieces(const Program& program, NewVariable new_variable)
        : program_(program), new_variable_(std::move(new_variable)) {}

    /// The element of a Pad or a Concat is the first of these that is chosen, or else the last.
    std::vector<PieceRead> reads(const Operation& operation, const Index& at);

    /// Where each piece of an even Concat puts its element `at`. If a piece rolls a computed value,
    /// `at` is from before the roll, so that the pieces can share their work.
    std::vector<Index> places(const Operation& concat, const Index& at);

    /// The index with each tested variable replaced by what it stands for.
    Index resolved(Index index) const;
    /// The variables of the tests that must pass for the index to be in range.
    std::vector<int> tests_of(const Index& index) const;

private:
    std::vector<PieceRead> reads_of_pad(const Operation& operation, const Index& at);
    std::vector<PieceRead> reads_of_concat(const Operation& operation, const Index& at);
    /// Nothing if the element always lies in a constant border.
    std::optional<PieceRead> read_shifted(const Operation& pad, const Dims& before,
                                          const Index& at);
    /// Adds a test to `read` unless bounds settle it. Nothing if it always fails.
    std::optional<Index> tested(const Index& index, const Dim& extent, PieceRead& read);
    Index folded(const Coordinate& given);
    int variable_for(const Coordinate& coordinate);

    const Program& program_;
    NewVariable new_variable_;
    std::map<int, Coordinate> coordinates_;  // by variable
    std::map<std::tuple<Index, Index, graph::Border>, int> variables_;
};

/// The Concat of equal pieces from which a few elementwise ops lead to this value, if there is one.
/// The value is then best computed at the same place in all the pieces at once.
const Operation* even_concat_behind(const Program& program, ValueId value,
                                    const std::function<bool(int operation)>& is_loaded);

/// The cost, for one element of a Concat, of loading the pieces that are not chosen.
double cost_of_choosing(const Program& program, const Operation& concat, const Index& at,
                        std::size_t candidates, const Target& target);

}  // namespace fusile::schedule
