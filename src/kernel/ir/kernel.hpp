// The kernel IR: what one invocation of a workgroup does.
//
// It is typed, structured SSA. A value is visible from its instruction to the end of its block,
// nested blocks included. A value that must leave a block, or be carried to the next iteration,
// goes through a variable. Arithmetic is on scalars; short vectors exist so that memory is accessed
// 16 bytes at a time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/types/target.hpp"
#include "kernel/ir/op.hpp"

namespace fusile::ir {

/// Names an instruction, and the value that it gives, by its position in `Kernel::instructions`.
using Id = std::uint32_t;
using Block = std::vector<Id>;

enum class Kind : std::uint8_t {
    constant,   // the bits in `immediate`
    argument,   // launch argument number `immediate`; as a vector, the two halves of its word
    parameter,  // number `immediate` of a function
    group_id,
    group_count,  // of the launch; only for a target with grid barriers
    local_id,     // the invocation's place in its group
    apply,        // `op` on the operands
    pack,         // a vector of the operands
    extract,      // (vector): element `immediate`

    // These three need tensor cores, and give a uint32.
    extract_word,   // (vector of narrower elements): word `immediate`
    permute_bytes,  // PTX's prmt. (low, high): nibble i of `immediate` chooses byte i of their 8
    fma_pairs,      // (a, b, c): `a * b + c` in each half, of the dtype `immediate`, rounded once

    // Accesses of array number `immediate`. An index counts elements, and a vector's is a multiple
    // of its length. Where `enabled` is false no memory is touched, and a load gives 0.
    load,   // (index, enabled); atomic if `detail` is set, where groups start in order
    store,  // (index, enabled, value)
    // The atomics give the element's previous value.
    atomic,            // (index, enabled, value): combines it with the element by `op`
    atomic_exchange,   // (index, enabled, value)
    compare_exchange,  // (index, enabled, value, expected)

    prefetch,  // (index) of the buffer `immediate`, which will be needed soon
    // It needs dependent launch. Waits until the earlier launches have ended and their writes can
    // be seen. Only prefetches may come before it. It also lets the next launch start.
    wait_for_launches,

    // It needs tensor cores. (low, high): a word with both float32s, rounded to the dtype
    // `immediate`.
    round_pair,

    // The copies need tensor cores. (to, from, enabled): starts to copy `width` elements of the
    // input `detail` to the shared array `immediate`, or zeros if it is not enabled.
    copy_async,
    commit_copies,    // ends a batch of copies
    wait_for_copies,  // waits until at most `immediate` batches are in flight

    // These need warpgroup products. PTX's cp.async.bulk.tensor starts to copy a box of the input
    // `detail` to the shared array `immediate`. tile_copy.hpp describes its operands.
    copy_tile,
    // An mbarrier is an element of the shared uint64 array `immediate`.
    init_mbarrier,   // (index, arrivals in each phase); a barrier has to follow
    arrive,          // (index, bytes that the phase now waits for too)
    wait_for_phase,  // (index, the phase's parity)
    // A warpgroup's threads get `immediate` registers each. If both blocks of a `when` have one,
    // the warpgroups run independently there, and may wait for each other.
    limit_registers,

    variable,  // (initial value)
    read,      // (variable)
    assign,    // (variable, value)
    result,    // (value): number `immediate` of a function

    when,    // (condition): runs `body`, or else `otherwise`
    loop,    // (begin, end, step): runs `body` while its own value, which counts up, is below `end`
    repeat,  // (variable): runs `body` while the variable is true
    jump,    // the Jump `immediate`; `remove_jumps` removes these after tracing

    // Every invocation of the launch must reach it together, and it orders all their accesses. It
    // uses the first word of the uint32 output `immediate`, which is 0 before the launch. The
    // driver launches no more groups than can run at once, so the kernel has to read `group_count`.
    grid_barrier,

    // Every invocation of the group must reach these together.
    barrier,      // orders the group's accesses of memory
    shuffle_xor,  // (value) of the subgroup's invocation whose id differs by the bits `immediate`
    shuffle,      // (value, lane): that of the subgroup's invocation with this number
    broadcast,    // (value) of the subgroup's first invocation
    ballot,       // (condition): a uint32 with a bit for each invocation of the subgroup

    // These two need tensor cores, whose layouts kernel/frontend/matrices.cpp describes, and both
    // give four words. `load_blocks` is PTX's ldmatrix. (index): loads four 8 x 8 blocks of the
    // shared array `immediate`, transposed if `detail` is set. Each invocation points to a row of
    // one block.
    load_blocks,
    // PTX's mma. (4 words, 2 words, 4 sums): adds the product of a 16 x 16 and a 16 x 8 operand, of
    // the dtype `immediate`, to the sums.
    multiply_blocks,

    // These two need warpgroup products. PTX's wgmma starts a product whose sums are the local
    // array `immediate`. tile_product.hpp describes its operands.
    multiply_tiles,
    // Waits until at most `detail` products are in flight, so that the array `immediate` is ready.
    wait_for_tiles,
};

enum class Jump : std::uint8_t {
    next_iteration,
    out_of_loop,
    out_of_kernel,  // leaves the top-level instruction that contains the jump
};

struct Instruction {
    Kind kind = Kind::constant;
    DType dtype = bool_;     // of the result; for a store or an assignment, of what is written
    std::uint8_t width = 1;  // the length of a vector
    Op op = Op::cast;
    std::uint16_t detail = 0;  // depends on the kind; for a newly traced loop, its unroll count
    std::uint16_t site = 0;    // in `Kernel::sites`
    std::uint64_t immediate = 0;
    std::vector<Id> operands = {};
    Block body = {};
    Block otherwise = {};

    Number constant() const { return {dtype, immediate}; }
};

/// The widest load or store of any back end.
inline constexpr int max_access_bytes = 16;

/// The places of an access's operands.
inline constexpr std::size_t index_operand = 0;
inline constexpr std::size_t enabled_operand = 1;
inline constexpr std::size_t value_operand = 2;
inline constexpr std::size_t expected_operand = 3;

enum class Space : std::uint8_t {
    input,   // a buffer that nothing writes during the launch
    output,  // a buffer that the kernel writes, and may read
    shared,  // one for each group
    local,   // one for each invocation
};

constexpr bool is_buffer(Space space) { return space <= Space::output; }

struct Array {
    DType dtype = float32;
    Space space = Space::input;
    std::int64_t length = 0;  // of a shared or a local array
    /// Marks an output that is too large for the caches, so its stores may be non-temporal. A
    /// subgroup that stores consecutive elements must then start at a multiple of its size.
    bool streaming = false;
    /// Marks an output through which invocations pass values to each other across barriers.
    bool coherent = false;
    /// Marks an output in which no two groups access the same element, so that a CPU's atomics on
    /// it need no lock. They take effect in the order of the lanes.
    bool partitioned = false;
};

struct Kernel {
    std::string name;
    int group_size = 1;
    std::vector<Array> arrays;  // a launch binds the buffers, in order
    std::vector<DType> arguments;
    std::vector<Instruction> instructions;
    Block body;
    FloatMode float_mode = {};
    /// For a device that reports faults: the name of a user's kernel, and then its source lines.
    std::vector<std::string> sites = {};

    const Instruction& operator[](Id id) const { return instructions[id]; }
};

constexpr bool is_access(Kind kind) { return kind >= Kind::load && kind <= Kind::compare_exchange; }
constexpr bool writes_memory(Kind kind) { return is_access(kind) && kind != Kind::load; }
constexpr bool is_atomic(Kind kind) { return writes_memory(kind) && kind != Kind::store; }
constexpr bool is_loop(Kind kind) { return kind == Kind::loop || kind == Kind::repeat; }
constexpr bool owns_blocks(Kind kind) { return kind == Kind::when || is_loop(kind); }

/// Asynchronous copies, and what coordinates them.
constexpr bool is_copy(Kind kind) {
    return kind >= Kind::copy_async && kind <= Kind::limit_registers;
}
constexpr bool is_collective(Kind kind) { return kind >= Kind::grid_barrier; }

/// Whether the instruction must be kept even if no other uses it.
constexpr bool has_effect(Kind kind) {
    return writes_memory(kind) || is_copy(kind) || kind == Kind::prefetch ||
           kind == Kind::wait_for_launches || kind == Kind::result || kind == Kind::grid_barrier ||
           kind == Kind::barrier || kind >= Kind::multiply_tiles;
}

/// Whether other instructions may use this one as an operand. A variable is not a value.
constexpr bool gives_value(Kind kind) {
    if (has_effect(kind)) return is_atomic(kind);
    return kind != Kind::variable && kind != Kind::assign && kind != Kind::when &&
           kind != Kind::repeat && kind != Kind::jump;
}

/// Whether the result depends on the operands alone, so that equal instructions can be merged.
bool is_pure(const Kernel& kernel, const Instruction& instruction);

/// The bytes of shared memory that one array takes, and that all of a kernel's arrays take.
std::int64_t shared_bytes(const Array& array);
std::int64_t shared_bytes(const Kernel& kernel);

bool contains(const Kernel& kernel, Kind kind);
/// Whether it has instructions that only Hopper runs.
bool needs_warpgroups(const Kernel& kernel);
inline bool has_loops(const Kernel& kernel) {
    return contains(kernel, Kind::loop) || contains(kernel, Kind::repeat);
}

/// Whether invocations may read what others of their group wrote to a buffer before a barrier.
bool reads_its_outputs(const Kernel& kernel);

/// Estimates the cost of one invocation in additions, with a guess at the loops' trip counts.
double cost_of(const Kernel& kernel);

/// How a kernel uses one of its arrays.
struct ArrayUse {
    bool has_atomics = false;
    bool has_compare_exchange = false;
    int narrowest = 0;  // the least width of an access, or 0 if there is none
    int widest = 1;
};

ArrayUse use_of(const Kernel& kernel, std::uint64_t array);

/// Calls `visit(id)` for each instruction of the block, before those that are nested in it.
template <class Visit>
void for_each_instruction(const Kernel& kernel, const Block& block, Visit&& visit) {
    for (const Id id : block) {
        visit(id);
        for_each_instruction(kernel, kernel[id].body, visit);
        for_each_instruction(kernel, kernel[id].otherwise, visit);
    }
}

}  // namespace fusile::ir
