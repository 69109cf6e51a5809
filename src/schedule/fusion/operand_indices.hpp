// The indices that ops read their operands at, remembered from one nest to the next.
#pragma once

#include <unordered_map>

#include "schedule/fusion/access.hpp"

namespace fusile::schedule {

/// Each trial merge builds its nest anew, and asks for nearly the same indices as the last one did.
class OperandIndices {
public:
    explicit OperandIndices(const Program& program) : program_(program) {}

    /// As `operand_index`.
    Index of_element(const Operation& operation, const Index& result);

    const Rows& rows_of(const Operation& reduction);
    /// As `Rows::element`.
    Index of_row(const Operation& reduction, const Index& row, const Index& position);

private:
    struct Answer {
        Index element;
        Index position;
        Index operand;
    };

    template <class Compute>
    Index remembered(const Operation& operation, const Index& element, const Index& position,
                     const Compute& compute);

    const Program& program_;
    std::unordered_map<ValueId, std::vector<Answer>> answers_;  // by first result, the latest last
    std::unordered_map<ValueId, Rows> rows_;
};

}  // namespace fusile::schedule
