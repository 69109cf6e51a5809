// How the groups of one kernel learn the total of the chunks before their own.
//
// The chunks of a line are the leaves of a tree, each of whose nodes has a child for every member
// of a team. A group posts its chunk's total on a board, and waits for those of its earlier
// siblings. The last child posts its parent's total, and so on upwards. So every total is joined in
// the same order in each run, and no group waits for more than one other at each level in turn.
#pragma once

#include "schedule/emit/combine.hpp"
#include "schedule/templates/routine.hpp"

namespace fusile::schedule {

class LookBack {
public:
    static bool can_serve(const graph::Combiner& combiner, const Target& target);

    LookBack(const graph::Combiner& combiner, const Dim& lines, const Dim& chunks, int team);

    /// An empty board, to be the last of the kernel's writes.
    Storage add_board(const Routine& routine) const;

    /// `join_team` combines the members' tuples in their order.
    Tuple total_before(const Bindings& bound, lang::Expr line, lang::Expr chunk, Tuple total,
                       const std::function<Tuple(const Tuple&)>& join_team) const;

private:
    void post(const lang::Array& board, lang::Expr node, const Tuple& total,
              lang::Expr enabled) const;
    Tuple await(const lang::Array& board, lang::Expr node, lang::Expr enabled) const;

    const graph::Combiner& combiner_;
    Dim lines_;
    int team_;
    int words_ = 0;            // of a tuple
    std::vector<Dim> levels_;  // the nodes of each, in one line
};

}  // namespace fusile::schedule
