// Steps that need the host: factorisations, and transfers between ranks.
#pragma once

#include <cstdint>
#include <string>

#include "base/types/dtype.hpp"
#include "base/types/exchange.hpp"
#include "base/types/factorisation.hpp"

namespace fusile::runtime {

template <class Size>
struct BasicFactorCall {
    Factorisation kind = Factorisation::determinant;
    Vectors vectors = Vectors::none;
    DType dtype = float32;
    Size batches = 1;
    Size rows = 1;
    Size columns = 1;
};
using FactorCall = BasicFactorCall<std::int64_t>;

/// With `change` of each size.
template <class Size, class Change>
auto map_sizes(const BasicFactorCall<Size>& x, Change&& change) {
    return BasicFactorCall<decltype(change(x.rows))>{
        x.kind, x.vectors, x.dtype, change(x.batches), change(x.rows), change(x.columns)};
}

struct Transfer {
    Exchange kind = Exchange::sum;
    DType dtype = float32;   // real; of 32 or 64 bits, if it is summed
    std::int64_t count = 0;  // in one piece; it fits in an int
    int root = 0;

    std::int64_t bytes_sent(int ranks) const {
        return count * bytes_of(dtype) * (kind == Exchange::scatter_sum ? ranks : 1);
    }
    std::int64_t bytes_received(int ranks) const {
        return count * bytes_of(dtype) * (kind == Exchange::gather ? ranks : 1);
    }
};

struct CollectiveCall {
    Transfer transfer;
    std::string label;  // what the user asked for, which the ranks compare
    bool may_use_library = true;
};

}  // namespace fusile::runtime
