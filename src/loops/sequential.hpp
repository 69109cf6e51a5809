// A sequential nest is a loop of the program that runs inside one kernel.
//
//     for each row, in parallel:
//         for each pass, in order:
//             for each stage, in order:      (a Nest)
//
// A row owns a part of each tensor that the loop changes, and reads no other row's part. What does
// not vary with the row, such as a step count or a random key, each row computes for itself.
//
// A group takes a few rows, and keeps their state in shared memory. Small rows can be unrolled
// instead, so that a thread takes a row and keeps its state in registers.
#pragma once

#include <optional>
#include <vector>

#include "loops/schedule.hpp"

namespace fusile::loops {

struct LoopTensor {
    enum class Role : std::uint8_t {
        constant,   // the loop only reads it
        temporary,  // it lives within a pass
        state,      // each pass replaces it
        updated,    // each pass changes a part of it
    };

    graph::ValueId value = 0;
    graph::TensorType type;
    Role role = Role::constant;
    /// Element `i` belongs to row `i / row_stride % rows`. If it is not set, the rows share them.
    std::optional<Dim> row_stride = {};
    /// How many elements a row keeps on chip, or 0 if the tensor stays in memory. On chip, the rows
    /// lie one after the other.
    std::int64_t on_chip = 0;

    bool is_written() const { return role != Role::constant; }
    /// Whether a launch loads it at its start, and stores it at its end.
    bool is_cached() const { return on_chip > 0 && role != Role::temporary; }
};

struct SequentialNest {
    Dim rows = 1;
    /// The number of passes. If it is not set, a row goes on while any of its `condition` is true.
    std::optional<Dim> count = {};
    int condition = 0;
    /// The operation whose scalar is the number of the pass.
    std::optional<int> counter = {};
    std::vector<LoopTensor> tensors = {};
    /// The value of each buffer is a position in `tensors`. A stage describes one row, so its row
    /// loop has an extent of 1, though its indices range over all the rows. Once the nest is split
    /// into rows, no extent is symbolic.
    std::vector<Nest> stages = {};
    /// Whether there is just one stage, whose only loop is the parallel one, over the rows.
    bool is_unrolled = false;

    int tensor_number(const Nest& stage, const Term& access) const {
        return stage.buffers[access.buffer].value;
    }
    const LoopTensor& tensor_of(const Nest& stage, const Term& access) const {
        return tensors[tensor_number(stage, access)];
    }
    /// Whether the last value needs a buffer of its own, since other rows may yet read the first.
    bool is_double_buffered(const LoopTensor& tensor) const {
        return tensor.is_cached() && !tensor.row_stride && !known_equal(rows, 1);
    }

    int scalar_count() const;
    /// For this many rows.
    std::int64_t bytes_on_chip(int row_count, const Target& target) const;
    /// The cost of one pass of one row.
    double row_cost() const;
};

inline Loop row_loop_of(const Nest& stage) { return stage.loops().back(); }

/// The product that a reduction sums, if it may do so by fused multiply-adds. Otherwise null.
const Term* fused_product(const Nest& nest, const Term& term);

/// How often a term's value changes.
enum class Variation : std::uint8_t {
    never,
    with_counter,  // it can be computed before its pass has come
    with_state,
};

/// By term.
std::vector<Variation> variations_of(const SequentialNest& loop, const Nest& stage);

struct SequentialSchedule {
    /// Has the transforms of the loop over the passes.
    Schedule passes;
    /// All have one group size.
    std::vector<Schedule> stages;

    int rows_per_group() const { return passes.has<JamRows>() ? passes.find<JamRows>()->rows : 1; }
    Dim groups(const SequentialNest& loop) const;
    SizedText text() const;
};

struct ScheduledLoop {
    SequentialNest nest;
    SequentialSchedule schedule;
};

/// How many passes one launch may run, where the target limits a thread's loop iterations.
std::int64_t most_passes(const SequentialNest& loop, const SequentialSchedule& schedule,
                         const Target& target);

/// Returns the first rule that the schedule breaks. Every legal schedule gives the right result.
std::optional<std::string_view> why_illegal(const SequentialNest& loop,
                                            const SequentialSchedule& schedule,
                                            const Target& target);

}  // namespace fusile::loops
