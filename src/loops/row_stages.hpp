// The order in which a nest with stages works on a row, and where it keeps them.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/types/target.hpp"
#include "loops/nest.hpp"

namespace fusile::loops {

/// One pass over the elements of a small matrix.
struct RowPass {
    std::vector<int> results;  // the stages and the stores that it completes
    std::vector<int> terms;    // which those need, up to the earlier stages
    std::optional<Loop> down = {};
    std::optional<Loop> across = {};  // along which the elements are contiguous
};

struct RowStages {
    explicit RowStages(const Nest& nest);

    /// Holds one stage after another.
    struct Array {
        DType dtype;
        std::int64_t length;  // for each row
    };

    std::int64_t bytes_per_row(const Target& target) const;
    /// An upper bound on one thread's loop iterations.
    std::int64_t iterations(const Nest& nest, int rows, int threads) const;

    /// The greatest extent of an `across` loop.
    std::int64_t width = 1;
    std::vector<RowPass> passes;
    std::vector<Array> arrays;
    std::map<int, int> array_of;  // by stage
};

}  // namespace fusile::loops
