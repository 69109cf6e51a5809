// A loop nest: what one kernel computes, before anything says how it is spread over a device.
//
//     for each row in the parallel loop:
//         for each position in the reduced loop:      (once for each stage of reductions)
//             for each position in the nested loop:   (a reduction inside an element)
//
// A term is one scalar of the nest. It belongs to just those loops that its value depends on.
//
// A reduction over the parallel loop is a fold. It leaves a value for each position, which is
// complete only when the kernel is, so no row can use it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/sizes/estimate.hpp"
#include "graph/ir/program.hpp"

namespace fusile::schedule {

/// Each loop's counter is the index variable of the same number.
enum Loop : int { parallel, reduced, nested };
inline constexpr std::array all_loops = {parallel, reduced, nested};

template <class T>
using PerLoop = std::array<T, all_loops.size()>;

/// A set of loops, one bit each.
using Loops = unsigned;
constexpr Loops only(Loop loop) { return 1U << loop; }

/// The other index variables.
constexpr int inner_variable(Loop loop) { return loop + 3; }  // once a loop is cut in two
inline constexpr int split_variable = 6;
inline constexpr int first_position_variable = 7;

/// A reduction this short is unrolled, and its extent is part of the kernel.
inline constexpr std::int64_t max_unrolled_extent = 4;
/// So is a row this short that reduces nothing. It exists to share work between its elements.
inline constexpr std::int64_t max_shared_row = 16;

struct Term {
    enum class Kind : std::uint8_t {
        load,        // of `buffer` at `index`
        scalar,      // the constant of `operation`
        iota,        // `index` itself
        apply,       // `op` on the inputs
        call,        // `function` of the inputs
        position,    // (index): wrapped, as the value of `variable`; then whether it is below
                     // `extent`
        reduce,      // the inputs, combined over `loop`
        pick,        // result number `result` of the first input; others only have to be computed
        store,       // (value) to `buffer` at `index`
        accumulate,  // (value, position) is merged into `buffer` at `index`
    };

    Kind kind;
    DType dtype = bool_;
    /// After those that the kind names come the positions whose variables are in `index`.
    std::vector<int> inputs = {};
    graph::Index index = graph::Index();
    int buffer = 0;
    int operation = 0;
    ir::Op op = ir::Op::cast;
    std::shared_ptr<const ir::Function> function = nullptr;
    int variable = 0;
    Dim extent = 0;
    Loop loop = reduced;
    std::shared_ptr<const graph::Combiner> combiner = nullptr;
    int result = 0;
    graph::Merge merge = graph::Merge::add;
    bool is_checked = false;      // whether a position that is out of range is reported
    bool counts_from_end = true;  // if it is negative

    // Set by Nest::add.
    Loops loops = 0;
    int stage = 0;  // how many reductions over the reduced loop lie behind it, one after another
    bool follows_fold = false;  // or is one

    bool writes() const { return kind == Kind::store || kind == Kind::accumulate; }
    bool accesses_memory() const { return kind == Kind::load || writes(); }
    bool reduces(Loop over) const { return kind == Kind::reduce && loop == over; }
    bool is_in(Loop some_loop) const { return (loops & only(some_loop)) != 0; }
};

/// A tensor in memory: a value of the program, or a temporary numbered after them.
struct NestBuffer {
    graph::ValueId value = 0;
    DType dtype = float32;
    Dim size = 0;
    bool is_written = false;

    Dim bytes() const { return size * bytes_of(dtype); }
};

struct Nest {
    PerLoop<Dim> extents = {1, 1, 1};
    std::vector<Term> terms;  // each after its inputs
    std::vector<NestBuffer> buffers;
    /// Whether no two rows accumulate into the same element, so that no atomics are needed.
    bool owns_its_writes = false;

    /// Appends a term, and works out its loops and stage.
    int add(Term term);
    /// The number of this buffer, which is appended if it is new.
    int add(const NestBuffer& buffer);

    /// Without the terms and buffers that no write depends on.
    Nest pruned() const;

    /// Whether the loop may run more than once.
    bool has(Loop loop) const { return !known_equal(extents[loop], 1); }
    bool has(Term::Kind kind) const;
    bool checks_indices() const;
    bool folds() const;
    /// With one for each partial result that a split or a fold would leave.
    int most_buffers() const;
    /// Of one tuple of each reduction over the loop.
    std::int64_t bytes_of_sums(Loop loop) const;
    int stages() const;
    /// How many times the reduced loop runs for each row.
    int passes() const;

    /// How many times a term is computed.
    Estimate points(const Term& term) const;
    /// The cost of computing each term once, and of the whole nest.
    double cost_of_terms() const;
    Estimate work() const;
    /// The bytes that must be read, or written, counting each element once.
    Estimate bytes_moved(bool written) const;
};

/// Whether a reduction over it is unrolled.
inline bool is_short(const Dim& extent) {
    return small_value(extent, max_unrolled_extent).has_value();
}

/// Of computing the term once, from its inputs.
double cost_of(const Term& term);

}  // namespace fusile::schedule
