// A loop nest says what one kernel computes, but not how that is spread over a device.
//
//     for each row in the parallel loop:
//         for each position in the reduced loop:      (once for each stage of reductions)
//             for each position in an inner loop:     (such as a reduction inside an element)
//
// There may be several inner loops, side by side or one in another. Each is opened by the term that
// it computes.
//
// A term is one scalar of the nest. It belongs to just those loops that its value depends on.
//
// A reduction over the parallel loop is a column reduction. It gives one value for each position,
// which is complete only when the whole kernel has run, so no row can use it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/sizes/estimate.hpp"
#include "graph/ir/program.hpp"

namespace fusile::loops {

/// Each loop's counter is the index variable of the same number. Every nest has these three loops,
/// though they may run just once. `nested` is the first of the inner loops, and Nest::add_loop
/// numbers the others.
enum Loop : int { parallel, reduced, nested };
inline constexpr int max_loops = 12;

inline constexpr auto every_loop = [] {
    std::array<Loop, max_loops> all = {};
    for (int loop = 0; loop < max_loops; ++loop) all[loop] = Loop{loop};
    return all;
}();

std::string name_of(Loop loop);

template <class T>
using PerLoop = std::vector<T>;

/// A set of loops, one bit each.
using Loops = unsigned;
constexpr Loops only(Loop loop) { return 1U << loop; }

/// The other index variables are the inner part of each split loop, the number of a chunk of a
/// split reduction, and the positions that gathers, scatters and folded coordinates set.
constexpr int inner_variable(Loop loop) { return loop + max_loops; }
inline constexpr int chunk_variable = 2 * max_loops;
inline constexpr int first_position_variable = chunk_variable + 1;

/// A reduction of at most this length is unrolled, so its extent is compiled into the kernel.
inline constexpr std::int64_t max_unrolled_extent = 4;
/// A row that reduces nothing is unrolled up to this length. Its purpose is that its elements share
/// some work.
inline constexpr std::int64_t max_shared_row = 16;

/// The cost of a load that hits a cache. Costs are measured in additions, as in the table of ops.
inline constexpr double load_cost = 2;

struct Term {
    enum class Kind : std::uint8_t {
        load,        // reads `buffer` at `index`
        scalar,      // the constant of `operation`
        iota,        // `index` itself
        apply,       // applies `op` to the inputs
        call,        // calls `function` with the inputs
        position,    // sets `variable` to its input, an index, and gives that index and whether it
                     // is below `extent`
        coordinate,  // sets `variable` to `index`, folded once into `extent` by `border`
        inside,      // whether `index` is from 0 up to `extent`
        reduce,      // combines the inputs over `loop`
        pick,        // takes result `result` of the first input; the others are only computed
        stage,       // keeps its input as element `index` of the row's `extent`, for later terms
        element,     // reads element `index` of its input, a stage
        store,       // writes its input to `buffer` at `index`
        accumulate,  // merges its first input into `buffer` at `index`; a second is a position
    };

    Kind kind;
    DType dtype = bool_;
    /// The terms that `kind` uses, then its masks, and then the terms that set the variables in
    /// `index`. A mask is an `inside` term. Where one is false, a load does not use its index,
    /// a position is not checked, and a call runs no loop.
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
    graph::Border border = graph::Border::constant;
    bool is_checked = false;      // whether a position that is out of range is reported
    bool counts_from_end = true;  // whether a negative position does

    // Nest::add sets the fields below.
    Loops loops = 0;
    /// The length of the longest chain of row reductions that leads to this term.
    int stage = 0;
    /// Whether the term is a column reduction or depends on one.
    bool after_column_reduction = false;

    bool writes() const { return kind == Kind::store || kind == Kind::accumulate; }
    bool accesses_memory() const { return kind == Kind::load || writes(); }
    bool reduces(Loop over) const { return kind == Kind::reduce && loop == over; }
    bool opens_inner_loop() const { return kind == Kind::reduce && loop >= nested; }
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
    /// Whether a scatter must apply each bin's updates one after another, in order.
    bool keeps_order = false;
    /// Whether no two updates go to the same element, as a stage of a sequential nest needs.
    bool owns_its_writes = false;
    /// Set if each row is a chain of small matrices. Either each of their elements is a term, or
    /// each matrix is computed in inner loops, and those that are read again are stages.
    enum class Matrices : std::uint8_t { none, unrolled, staged };
    Matrices matrices = Matrices::none;

    /// Appends a term, and works out its loops and stage.
    int add(Term term);
    /// Returns the number of this buffer, and appends it if it is new.
    int add(const NestBuffer& buffer);

    /// Adds an inner loop. There must be fewer than `max_loops`.
    Loop add_loop(const Dim& extent);

    std::span<const Loop> loops() const { return std::span(every_loop).first(extents.size()); }
    std::span<const Loop> inner_loops() const { return loops().subspan(nested); }

    /// Returns the nest without the terms and buffers that no write depends on.
    Nest pruned() const;

    /// Whether the loop may run more than once.
    bool has(Loop loop) const { return !known_equal(extents[loop], 1); }
    bool has(Term::Kind kind) const;
    /// Whether some term sets an index variable.
    bool has_variables() const { return has(Term::Kind::position) || has(Term::Kind::coordinate); }
    bool has_inner_loop() const;
    bool checks_indices() const;
    bool has_column_reduction() const;
    /// An upper bound on the kernel's buffers, which counts those for partial results.
    int most_buffers() const;
    /// The bytes that one accumulator of every reduction over the loop takes.
    std::int64_t accumulator_bytes(Loop loop) const;
    int stages() const;
    /// How many times the reduced loop runs for each row.
    int passes() const;

    /// How many times a term is computed.
    Estimate points(const Term& term) const;
    /// The cost of computing each term once.
    double cost_of_terms() const;
    /// The cost of computing the whole nest.
    Estimate work() const;
    /// The bytes that must be read, or written, counting each element once.
    Estimate bytes_moved(bool written) const;
};

/// Whether a reduction of this extent is unrolled.
inline bool is_short(const Dim& extent) {
    return small_value(extent, max_unrolled_extent).has_value();
}

/// The loops in which a term is computed. A term of an inner loop is computed again for each row,
/// even if it does not depend on the row.
Loops loops_around(const Term& term);

/// The cost of computing the term once from its inputs.
double cost_of(const Term& term);

}  // namespace fusile::loops
