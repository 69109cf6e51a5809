// Draws the values of a random program, and keeps the reference's result beside each.
#pragma once

#include <random>

#include "support/random_program.hpp"

namespace fusile::testing {

inline constexpr std::int64_t max_drawn_size = 6000;  // the check devices interpret every element

struct Drawn {
    reference::Array array;
    int step = 0;

    const Shape& shape() const { return array.shape; }
    int ndim() const { return static_cast<int>(shape().size()); }
    std::int64_t size() const { return std::ssize(array.values); }
    DType dtype() const { return array.dtype; }
};

class ProgramWriter {
public:
    ProgramWriter(unsigned seed, Device device, Variety variety)
        : program{device}, random_(seed), variety_(variety) {}

    int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

    template <class Items>
    typename Items::value_type pick(const Items& items) {
        return items[below(std::ssize(items))];
    }

    DType any_dtype();
    std::int64_t any_extent();
    Shape any_shape();
    std::vector<int> any_axes(const Drawn& x);

    /// Adds the step whose result should be `array`.
    Drawn note(const std::string& name, const std::vector<Drawn>& operands,
               std::function<Tensor(const Tensors&)> op, reference::Array array);

    Drawn input(DType dtype, const Shape& shape, int low = -9, int high = 9);
    Drawn cast(const Drawn& x, DType dtype);
    Drawn reshaped(const Drawn& x, const Shape& shape);
    Drawn numeric(const Drawn& x) { return x.dtype() == bool_ ? cast(x, int32) : x; }
    /// Small whole numbers, whose sum is the same bits in any order.
    Drawn summable(const Drawn& x);
    /// An earlier value that broadcasts with `x`, or else a new one.
    Drawn partner(const Drawn& x);

    RandomProgram program;
    std::vector<Drawn> pool;  // what later ops may read

private:
    std::mt19937 random_;
    Variety variety_;
};

/// Ops whose every result is exact: of one element, views and reductions.
Drawn any_fusable_op(ProgramWriter& writer, const Drawn& x);
/// And those that work along an axis. `x` has one, and is not empty.
Drawn any_op_along(ProgramWriter& writer, const Drawn& x, int axis);

}  // namespace fusile::testing
