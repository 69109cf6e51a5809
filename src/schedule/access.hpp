// Which elements of its operands an operation needs for one element of its own.
#pragma once

#include "graph/program.hpp"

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

    std::int64_t count() const { return element_count(layouts_.second.shape); }
    std::int64_t length() const { return element_count(layouts_.first.shape); }

    Index element(const Index& row, const Index& position) const {
        return layouts_.second.locate(row) + layouts_.first.locate(position);
    }

private:
    std::pair<graph::Layout, graph::Layout> layouts_;
};

/// The extent of the axis that a gather's or a scatter's indices point into.
std::int64_t indexed_extent(const Program& program, const Operation& operation);

/// The element of a gather's source or a scatter's base, for the element `at` of the indices, which
/// holds `position`.
Index indexed_element(const Program& program, const Operation& operation, const Index& at,
                      const Index& position);

}  // namespace fusile::schedule
