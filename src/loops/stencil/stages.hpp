// What follows from choosing a pipeline's stages: the funcs that are computed once for each tile
// and kept in shared memory. Every other func is inlined where it is read.
#pragma once

#include <span>

#include "loops/stencil/pipeline.hpp"

namespace fusile::stencil {

/// One loop over a tile and its halo. A barrier follows it.
struct Sweep {
    /// It goes to a shared buffer, or else to the pipeline's store of this number.
    struct Write {
        Read value;
        int buffer = none;
        int store = none;
    };

    std::vector<Write> writes;
    /// The halo that it has to cover in a single time step.
    Reach reach = {};
    /// The offsets at which one point reads shared memory.
    Reach spread = {};

    bool fills_buffers() const { return writes.front().buffer != none; }
};

struct StageBuffer {
    DType dtype = float32;
    /// A time loop's state has two copies, which trade places after each step.
    bool is_state = false;
};

/// Stages that do not depend on each other share a sweep, and the last sweep stores the results. In
/// a time loop the first sweep loads the state, and those between the two run once for each step.
struct Stages {
    Stages(const Pipeline& pipeline, std::span<const Reach> bounds, std::span<const int> staged);

    /// Whether the sweep finds the func in shared memory.
    bool is_buffered(int func, int sweep) const { return sweep_of[func] < sweep; }
    int last_sweep() const { return static_cast<int>(sweeps.size()) - 1; }

    std::vector<Sweep> sweeps;
    std::vector<StageBuffer> buffers;
    std::vector<int> sweep_of;   // by func; past the last if it is inlined
    std::vector<int> buffer_of;  // by func
    /// How much wider the halo is for each further time step.
    Reach growth = {};
};

/// Unroll and jam: the offsets at which each func is needed, away from the borders, when a thread
/// computes all of `points` together. Gives nothing if there are more than `limit` in all.
std::vector<std::vector<Offset>> offsets_needed(const Pipeline& pipeline, const Stages& stages,
                                                int sweep, std::span<const Offset> points,
                                                std::size_t limit = SIZE_MAX);

}  // namespace fusile::stencil
