// Transfers between ranks, which need the host.
#pragma once

#include <cstdint>
#include <string>

#include "base/types/dtype.hpp"
#include "base/types/exchange.hpp"

namespace fusile::runtime {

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
