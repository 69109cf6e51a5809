// Terms that are kept in shared memory, and read back in place of being computed.
#pragma once

#include <optional>
#include <vector>

#include "schedule/emit/combine.hpp"
#include "schedule/emit/walker.hpp"

namespace fusile::schedule {

/// A term's values along one loop, with a tuple for each slot of a step.
class Shelf {
public:
    /// Where a slot's tuple lies, among `length`. A pack must start at a multiple of its size.
    using Place = std::function<lang::Expr(const Slot&)>;

    Shelf(const std::vector<DType>& dtypes, std::int64_t length, Loop loop, Place place);

    Loop loop() const { return loop_; }
    std::vector<Tuple> load(const Step& step) const;
    void store(const Step& step, const std::vector<Tuple>& tuples) const;

private:
    using Visit =
        std::function<void(int first_slot, int width, lang::Expr index, lang::Expr enabled)>;

    void for_each_access(const Step& step, DType dtype, const Visit& visit) const;

    std::vector<lang::Array> arrays_;
    std::int64_t length_;
    Loop loop_;
    Place place_;
};

/// The shared memory that a kernel's shelves may take.
std::int64_t shelf_bytes(const Target& target);

/// The terms that several passes over a row need, and that are better kept than had again: on a GPU
/// the loads, and on a CPU, whose cache has those, the costliest term.
std::vector<int> terms_to_stash(const Nest& nest, const Walk& row, const Target& target);

/// The elements that a stash of this row has room for. Many lengths of row share one.
std::int64_t stash_length(const Walk& row, DType dtype, const Target& target);

}  // namespace fusile::schedule
