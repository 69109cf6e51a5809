#pragma once

#include "loops/lower/lower.hpp"
#include "loops/sequential.hpp"

namespace fusile::loops {

/// One launch runs a chunk of the passes, whose number is the scalar `chunk_counter`.
///
/// The kernel's buffers are the tensors other than temporaries, in order. One that is double
/// buffered is followed by the buffer for its last value. The status words come last, if an index
/// is checked.
LoweredNest lower_sequential(std::string name, const SequentialNest& loop,
                             const SequentialSchedule& schedule, const Target& target,
                             const Numbering& numbering, int chunk_counter);

}  // namespace fusile::loops
