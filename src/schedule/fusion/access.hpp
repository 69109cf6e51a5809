// Which elements of its operands an operation needs for one element of its own.
#pragma once

#include <optional>

#include "graph/ir/program.hpp"
#include "plan/library_call.hpp"

namespace fusile::schedule {

using graph::Index;
using graph::Operation;
using graph::Program;
using graph::ValueId;

/// The operand's element, for an op that reads one of each at a place that no data decides.
Index operand_index(const Program& program, const Operation& operation, const Index& result);

/// An op that visits its operands along some axes for each element of the others: a reduction, or a
/// scatter, which goes along its updates' axis.
class Rows {
public:
    Rows(const Program& program, const Operation& operation);

    Dim count() const { return element_count(layouts_.second.shape); }
    Dim length() const { return element_count(layouts_.first.shape); }

    Index element(const Index& row, const Index& position) const {
        return layouts_.second.locate(row) + layouts_.first.locate(position);
    }

private:
    std::pair<graph::Layout, graph::Layout> layouts_;
};

/// The extent of the axis that a gather's or a scatter's indices point into.
Dim indexed_extent(const Program& program, const Operation& operation);

/// The element of a gather's source or a scatter's base, for the element `at` of the indices, which
/// holds `position`.
Index indexed_element(const Program& program, const Operation& operation, const Index& at,
                      const Index& position);

/// The element of an UpdateSlice's base that the element `at` of its values replaces.
Index overwritten_element(const Program& program, const Operation& operation, const Index& at);

/// A layout of three axes as libraries take it, if they can.
std::optional<runtime::BasicMatrices<Dim>> as_matrices(const graph::Layout& layout);

/// A value that has to be in memory, and where some tensor's elements lie in it.
struct Place {
    ValueId value;
    graph::Layout layout;
};

/// A product reads its operands through the views that leave them matrices, and attention
/// through those that leave the features of its first three together. The other routines want
/// theirs row-major.
Place place_of_operand(const Program& program, const Operation& routine, int operand);

}  // namespace fusile::schedule
