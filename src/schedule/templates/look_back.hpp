// Look-back for a single-pass scan: how each group learns the total of the chunks before its own.
//
// The chunks of a line are the leaves of a tree, in which each node has as many children as a group
// has threads. A group posts its chunk's total in the scan state, and waits for the totals of its
// earlier siblings. The last child posts its parent's total, and so on upwards. So totals are
// combined in the same order in every run, and a chain of waits has one link for each level.
#pragma once

#include "loops/lower/combine.hpp"
#include "schedule/loops.hpp"
#include "schedule/templates/template_op.hpp"

namespace fusile::schedule {

class LookBack {
public:
    static bool can_serve(const graph::Combiner& combiner, const Target& target);

    LookBack(const graph::Combiner& combiner, const Dim& lines, const Dim& chunks, int threads);

    /// Allocates the zeroed scan state, which must be the last of the kernel's writes.
    Storage add_state(const TemplateOp& op) const;

    /// `reduce_threads` combines the tuples of the group's threads, in order.
    Tuple total_before(const Bindings& bound, lang::Expr line, lang::Expr chunk, Tuple total,
                       const std::function<Tuple(const Tuple&)>& reduce_threads) const;

private:
    void post(const lang::Array& state, lang::Expr node, const Tuple& total,
              lang::Expr enabled) const;
    Tuple await(const lang::Array& state, lang::Expr node, lang::Expr enabled) const;

    const graph::Combiner& combiner_;
    Dim lines_;
    int threads_;
    int words_ = 0;            // in one tuple
    std::vector<Dim> levels_;  // the number of nodes at each level of one line's tree
};

}  // namespace fusile::schedule
