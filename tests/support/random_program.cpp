// Only small whole numbers are summed, so that any order gives the same bits and every later op, a
// comparison too, has one right result. Inexact functions come last.

#include "support/random_program.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "support/devices.hpp"
#include "support/ops.hpp"

namespace fusile::testing {
namespace {

namespace ref = reference;
using ::testing::PrintToString;

constexpr std::int64_t max_size = 6000;  // the check devices interpret every element

struct Drawn {
    Tensor tensor;
    ref::Array array;
    int number = 0;

    const Shape& shape() const { return array.shape; }
    int ndim() const { return static_cast<int>(shape().size()); }
    DType dtype() const { return array.dtype; }
};

class Generator {
public:
    Generator(unsigned seed, Device device) : random_(seed), device_(device) {}

    RandomProgram run() {
        std::vector<Drawn> pool = {input(any_dtype(), any_shape())};
        for (int step = 2 + below(10); step > 0; --step) {
            const Drawn x = below(3) > 0 ? pool.back() : pick(pool);
            const Drawn result = any_op(x, pool);
            if (is_promised(result.array)) pool.push_back(result);
            if (below(25) == 0) {
                eval(pool.back().tensor);
                program_.text += "eval\n";
            }
        }
        add_output(pool.back());
        while (below(2) == 0) add_output(pick(pool));
        return std::move(program_);
    }

private:
    int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

    template <class Items>
    typename Items::value_type pick(const Items& items) {
        return items[below(std::ssize(items))];
    }

    DType any_dtype() {
        const DType dtype = below(2) == 0 ? float32 : pick(dtypes);
        return supports(device_, dtype) ? dtype : float32;
    }

    // Without IEEE arithmetic, only a result that needs no rounding is the same on every driver.
    bool is_promised(const ref::Array& result) const {
        const auto is_short = [](ref::Real x) {
            return std::abs(x) < 0x1p20 && x * 16 == std::floor(x * 16);
        };
        return is_ieee(device_) || !ref::is_real(result.dtype) ||
               std::ranges::all_of(result.values, is_short);
    }

    std::int64_t any_extent() {
        if (below(60) == 0) return 0;
        return pick(std::array{1,  2,  2,  3,  3,  4,  5,   6,   7,   8,   12,
                               16, 17, 31, 33, 64, 67, 128, 130, 300, 1030});
    }

    Shape any_shape() {
        Shape shape(pick(std::array{0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}));
        do {
            for (std::int64_t& extent : shape) extent = any_extent();
        } while (ref::size_of(shape) > max_size);
        return shape;
    }

    std::vector<int> any_axes(const Drawn& x) {
        std::vector<int> axes;
        const int certain = x.ndim() > 0 ? below(x.ndim()) : 0;
        for (int axis = 0; axis < x.ndim(); ++axis) {
            if (axis == certain || below(4) == 0) axes.push_back(axis);
        }
        return axes;
    }

    Drawn note(Tensor tensor, ref::Array array, const std::string& text) {
        program_.text += fmt::format("v{} = {}  # {} {}\n", next_number_, text,
                                     to_string(array.dtype), PrintToString(array.shape));
        return {std::move(tensor), std::move(array), next_number_++};
    }

    Drawn input(DType dtype, const Shape& shape, int low = -9, int high = 9) {
        ref::Array array = ref::random_integers(random_, dtype, shape, low, high);
        return note(ref::upload(array, device_), array, "input");
    }

    Drawn cast(const Drawn& x, DType dtype) {
        if (x.dtype() == dtype) return x;
        return note(x.tensor.astype(dtype), ref::astype(x.array, dtype),
                    fmt::format("astype(v{})", x.number));
    }

    Drawn reshaped(const Drawn& x, const Shape& shape) {
        return note(reshape(x.tensor, shape), {x.dtype(), shape, x.array.values},
                    fmt::format("reshape(v{})", x.number));
    }

    Drawn numeric(const Drawn& x) { return x.dtype() == bool_ ? cast(x, int32) : x; }

    Drawn summable(const Drawn& x) {
        const auto is_small = [](ref::Real value) {
            return std::abs(value) <= 256 && value == std::floor(value);
        };
        if (std::ranges::all_of(x.array.values, is_small)) return x;
        return cast(cast(x, int8), ref::is_real(x.dtype()) ? x.dtype() : int32);
    }

    // An earlier value that broadcasts with `x`, or else a new one.
    Drawn partner(const Drawn& x, const std::vector<Drawn>& pool) {
        for (int attempt = 0; attempt < 3; ++attempt) {
            const Drawn other = pick(pool);
            const auto fits = [](std::int64_t a, std::int64_t b) {
                return a == b || a == 1 || b == 1;
            };
            const int shared = std::min(x.ndim(), other.ndim());
            if (std::equal(x.shape().rbegin(), x.shape().rbegin() + shared, other.shape().rbegin(),
                           fits) &&
                (other.shape() == x.shape() ||
                 x.tensor.size() * other.tensor.size() <= 100 * max_size) &&
                (x.tensor == other.tensor.astype(x.dtype())).size() <= max_size) {
                return cast(other, x.dtype());
            }
        }
        Shape shape(x.shape().begin() + below(x.ndim() / 2 + 1), x.shape().end());
        std::int64_t size = x.tensor.size();
        for (std::int64_t& extent : shape) {
            if (const std::int64_t wider = any_extent(); extent == 1 && size * wider <= max_size) {
                extent = wider;
                size *= wider;
            } else if (below(4) == 0) {
                extent = 1;
            }
        }
        return input(x.dtype(), shape);
    }

    Drawn binary(const BinaryOp& op, const Drawn& a, const Drawn& b) {
        return note(op.function(a.tensor, b.tensor), ref::binary(op.name, a.array, b.array),
                    fmt::format("{}(v{}, v{})", op.name, a.number, b.number));
    }

    Drawn with_scalar(const Drawn& x) {
        const BinaryOp op = ref::is_real(x.dtype()) && below(3) == 0 ? BinaryOp{"divide", divide}
                                                                     : pick(arithmetic_ops);
        const int drawn = 1 + below(7);
        const int scalar = op.name == "divide" && !is_ieee(device_) ? 2 : drawn;
        return note(op.function(x.tensor, scalar),
                    ref::binary(op.name, x.array, {x.dtype(), {}, {ref::Real(scalar)}}),
                    fmt::format("{}(v{}, {})", op.name, x.number, scalar));
    }

    Drawn choose(const Drawn& x, const std::vector<Drawn>& pool) {
        const Drawn other = partner(x, pool);
        const Drawn condition = binary(pick(binary_tests), x, other);
        return note(where(condition.tensor, x.tensor, other.tensor),
                    ref::where(condition.array, x.array, other.array),
                    fmt::format("where(v{}, v{}, v{})", condition.number, x.number, other.number));
    }

    Drawn regrouped(const Drawn& x) {
        Shape shape;
        std::int64_t rest = x.tensor.size();
        for (int axes = below(4); axes > 0; --axes) {
            shape.push_back(std::max<std::int64_t>(
                std::gcd(rest,
                         pick(x.ndim() > 0 && below(2) == 0 ? x.shape() : Shape{1, 2, 3, 4, 6, 8})),
                1));
            rest /= shape.back();
        }
        shape.insert(shape.begin() + below(std::ssize(shape) + 1), rest);
        return reshaped(x, shape);
    }

    Drawn permuted(const Drawn& x) {
        std::vector<int> axes;
        for (int axis = 0; axis < x.ndim(); ++axis)
            axes.insert(axes.begin() + below(axis + 1), axis);
        return note(permute_dims(x.tensor, axes), ref::permute_dims(x.array, axes),
                    fmt::format("permute_dims(v{}, {})", x.number, PrintToString(axes)));
    }

    Drawn sliced(const Drawn& x, int axis) {
        const std::int64_t extent = x.shape()[axis];
        const std::int64_t step = pick(std::array{1, 1, 1, -1, 2, -3});
        const std::int64_t skipped = std::min<std::int64_t>(below(3), extent - 1);
        const std::int64_t first = step > 0 ? skipped : extent - 1 - skipped;
        const std::int64_t count = (extent - 1 - skipped) / std::abs(step) + 1;
        std::vector<Slice> slices(axis + 1);
        slices[axis] = {.start = first, .step = step};
        return note(slice(x.tensor, slices), ref::stride(x.array, axis, first, step, count),
                    fmt::format("slice(v{}, axis {}, {}::{})", x.number, axis, first, step));
    }

    Drawn repeated(const Drawn& x) {
        Shape shape = x.shape();
        const int axis = below(x.ndim() + 1);
        shape.insert(shape.begin() + axis, 1);
        const Drawn column = reshaped(x, shape);
        shape[axis] = std::min(any_extent(), max_size / std::max<std::int64_t>(x.tensor.size(), 1));
        return note(broadcast_to(column.tensor, shape), ref::broadcast_to(column.array, shape),
                    fmt::format("broadcast_to(v{})", column.number));
    }

    Drawn reduced(const Drawn& given, bool keep_axes) {
        const ReduceOp op =
            given.tensor.size() == 0 || below(2) == 0 ? reduce_ops[0] : pick(reduce_ops);
        const Drawn x = op.name == "sum" ? summable(given) : given;
        const std::vector<int> axes = any_axes(x);
        return note(op.function(x.tensor, axes, {keep_axes}),
                    ref::reduce(op.name, x.array, axes, keep_axes),
                    fmt::format("{}(v{}, {})", op.name, x.number, PrintToString(axes)));
    }

    Drawn indices_into(const Drawn& x, int axis) {
        const int extent = static_cast<int>(std::min<std::int64_t>(x.shape()[axis], 100));
        const std::int64_t room = max_size / (x.tensor.size() / x.shape()[axis]);
        Shape shape = {std::min(any_extent(), room)};
        if (x.ndim() < 4 && shape[0] % 2 == 0) shape = {2, shape[0] / 2};
        const DType dtype = pick(std::array{int64, int64, int32, int8, uint8});
        return input(dtype, shape, dtype == uint8 ? 0 : -extent, extent - 1);
    }

    Drawn gathered(const Drawn& x, int axis) {
        const Drawn indices = indices_into(x, axis);
        return note(take(x.tensor, indices.tensor, axis), ref::take(x.array, indices.array, axis),
                    fmt::format("take(v{}, v{}, {})", x.number, indices.number, axis));
    }

    Drawn scattered(const Drawn& x, int axis, const std::vector<Drawn>& pool) {
        const Drawn indices = indices_into(x, axis);
        const Shape shape = ref::take(x.array, indices.array, axis).shape;
        const auto same = std::ranges::find(pool, shape, &Drawn::shape);
        const Drawn values =
            same != pool.end() ? cast(cast(*same, int8), x.dtype()) : input(x.dtype(), shape, 0, 9);
        return note(index_add(x.tensor, indices.tensor, values.tensor, axis),
                    ref::index_add(x.array, indices.array, values.array, axis),
                    fmt::format("index_add(v{}, v{}, v{}, {})", x.number, indices.number,
                                values.number, axis));
    }

    Drawn any_op(const Drawn& x, const std::vector<Drawn>& pool) {
        const bool has_elements_along_axes = x.ndim() > 0 && x.tensor.size() > 0;
        switch (below(has_elements_along_axes ? 18 : 14)) {
        case 0: return cast(x, any_dtype());
        case 1: {
            const Drawn number = numeric(x);
            const UnaryOp op = pick(exact_unary_ops);
            return note(op.function(number.tensor), ref::unary(op.name, number.array),
                        fmt::format("{}(v{})", op.name, number.number));
        }
        case 2: return with_scalar(numeric(x));
        case 3:
        case 4:
        case 5: {
            const Drawn number = numeric(x);
            const Drawn other = partner(number, pool);
            return binary(arithmetic_ops[below(5)], number,
                          other);  // no division, which sees a zero's sign
        }
        case 6: return choose(x, pool);
        case 7: return regrouped(x);
        case 8: return permuted(x);
        case 9: return x.ndim() < 5 ? repeated(x) : regrouped(x);
        case 10:
        case 11: return reduced(x, below(2) == 0);
        case 12:
        case 13: {
            const Drawn number = numeric(x);
            const Drawn summary = cast(reduced(number, true), number.dtype());
            return binary(arithmetic_ops[below(5)], number, summary);
        }
        case 14:
        case 15: return sliced(x, below(x.ndim()));
        case 16: return gathered(x, below(x.ndim()));
        default: {
            const Drawn base = summable(x);
            return scattered(base, below(x.ndim()), pool);
        }
        }
    }

    void add_output(const Drawn& x) {
        const int ending = below(8);
        if (ending > 1) {
            program_.text += fmt::format("output v{}\n", x.number);
            program_.outputs.push_back({x.tensor, x.array});
            return;
        }
        const Drawn real =
            cast(x, x.dtype() == float64 && supports(device_, float64, true) ? float64 : float32);
        if (ending == 0) {
            const std::vector<int> axes = any_axes(real);
            program_.text +=
                fmt::format("output softmax(v{}, {})\n", real.number, PrintToString(axes));
            program_.outputs.push_back(
                {softmax(real.tensor, axes), ref::softmax(real.array, axes), 2e-6});
        } else {
            const UnaryOp op =
                pick(std::to_array<UnaryOp>({{"sin", sin}, {"tanh", tanh}, {"erf", erf}}));
            program_.text += fmt::format("output {}(v{})\n", op.name, real.number);
            program_.outputs.push_back(
                {op.function(real.tensor), ref::unary(op.name, real.array), 5e-7});
        }
    }

    std::mt19937 random_;
    Device device_;
    RandomProgram program_;
    int next_number_ = 0;
};

}  // namespace

std::vector<Tensor> RandomProgram::tensors() const {
    std::vector<Tensor> all;
    all.reserve(outputs.size());
    for (const Output& output : outputs) all.push_back(output.tensor);
    return all;
}

RandomProgram random_program(unsigned seed, Device device) { return Generator(seed, device).run(); }

}  // namespace fusile::testing
