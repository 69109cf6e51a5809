// Access patterns: which elements of its operands an operation reads for one element of its result.
#pragma once

#include <optional>

#include "graph/ir/program.hpp"
#include "plan/library_call.hpp"

namespace fusile::schedule {

using graph::Index;
using graph::Operation;
using graph::Program;
using graph::ValueId;

/// Maps the index of a result element to the index of the operand element that it reads. It serves
/// the ops whose accesses do not depend on data.
Index operand_index(const Program& program, const Operation& operation, const Index& result);

/// Views the operands of a reduction or a scatter as rows. A row runs along the reduced axes, or
/// along the axis of a scatter's updates, and there is one for each element of the other axes.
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

/// The element of a gather's source or a scatter's base that is accessed when element `at` of the
/// indices has the value `position`.
Index indexed_element(const Program& program, const Operation& operation, const Index& at,
                      const Index& position);

/// The element of an UpdateSlice's base that the element `at` of its values replaces.
Index overwritten_element(const Program& program, const Operation& operation, const Index& at);

/// Describes a layout of three axes as a batch of BLAS matrices, if its strides allow that.
std::optional<runtime::BasicMatrices<Dim>> as_matrices(const graph::Layout& layout);

/// The Constant op behind an operand of a template kernel, if the kernel takes it as an argument.
/// All other operands are in memory.
std::optional<int> constant_operand(const Program& program, const Operation& operation,
                                    int operand);

/// A value that has to be in memory, and the layout of an operand's elements within it.
struct Place {
    ValueId value;
    graph::Layout layout;
};

/// Finds where a template kernel reads an operand. A GEMM reads through any views that leave its
/// operands BLAS matrices. Attention reads through views that keep the features of the queries,
/// keys and values contiguous. The other template kernels need row-major operands.
Place place_of_operand(const Program& program, const Operation& operation, int operand);

}  // namespace fusile::schedule
