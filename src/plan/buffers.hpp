// Slots that are not needed at the same time share a buffer.
#pragma once

#include "plan/dependences.hpp"

namespace fusile::runtime {

/// A donated input, and the result that has its buffer in the next replay. A loop's state then
/// alternates between two addresses, which a recording can rely on.
struct Alias {
    int input = 0;
    int result = 0;
};

struct BufferAssignment {
    static constexpr int unused = -1;

    /// Of the inputs, then of the results and the status words, and then of the temporaries.
    std::vector<Dim> buffer_bytes;
    int first_temporary = 0;
    std::vector<int> buffer_of;  // by slot
    std::vector<Alias> aliases;
};

/// Of the inputs' buffers, only donated ones are used again. Unless `results_share`, no
/// temporary lies in a result's buffer.
BufferAssignment assign_buffers(const Plan& plan, std::span<const Lifetime> lifetimes,
                                bool results_share);

}  // namespace fusile::runtime
