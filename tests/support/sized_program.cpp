#include "support/sized_program.hpp"

#include <numeric>
#include <random>

#include <fmt/core.h>

#include "base/types/shape.hpp"

namespace fusile::testing {

// It draws on pending tensors at two sizes that no fixed extent and no product of others equals.
class SizedProgram::Writer {
public:
    Writer(SizedProgram& program, unsigned seed) : program_(program), random_(seed) {}

    void write() {
        const Shape extents = {first_size, first_size, second_size, second_size, 2, 3, 8, 20};
        program_.inputs_ = {{first_size}, {second_size}, {}};
        for (Shape& shape : program_.inputs_) {
            for (int more = below(2) + (shape.size() == 1 ? 0 : 1); more > 0; --more)
                shape.insert(shape.begin() + below(std::ssize(shape) + 1), extents[below(8)]);
        }
        std::ranges::shuffle(program_.inputs_, random_);
        for (const Spec& spec : program_.specs(drawn_n, drawn_m))
            values_.push_back(zeros(spec.shape, spec.dtype, Device("cpu")));
        for (int steps = 3 + below(8); steps > 0; --steps)
            draw_op(below(4) > 0 ? last() : below(last() + 1));
        if (below(2) == 0) program_.outputs_.push_back(below(last()));
        if (below(3) == 0) draw_ending();
        program_.outputs_.push_back(last());
    }

private:
    using Op = std::function<Tensor(const Tensors&)>;
    static constexpr std::int64_t drawn_n = 37;
    static constexpr std::int64_t drawn_m = 43;
    static constexpr std::int64_t max_drawn_elements = 20'000;

    int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }
    int last() const { return static_cast<int>(values_.size()) - 1; }

    // Sums and products then stay exact in float32.
    static Tensor small(const Tensor& x) { return astype(astype(x, int32) % 7 - 3, float32); }

    static Dim count_beside(const Tensor& x, int axis) {
        Dims others = x.dims();
        others.erase(others.begin() + axis);
        return element_count(others);
    }

    void add(const std::string& name, const std::vector<int>& operands, const Op& op) {
        Tensors given;
        for (const int operand : operands) given.push_back(values_[operand]);
        const Tensor result = op(given);
        if (result.size() > max_drawn_elements || result.ndim() == 0 || result.ndim() > 4) return;
        program_.text_ +=
            fmt::format("v{} {} = {} v{}{}\n", values_.size(), format_shape(result.dims()), name,
                        operands[0], operands.size() > 1 ? fmt::format(" v{}", operands[1]) : "");
        values_.push_back(result);
        program_.steps_.push_back({operands, op});
    }

    // A vector as long as the axis, from another value if one has such an axis.
    Op line_like(int x, int axis, std::vector<int>& operands) {
        for (int tries = 0; tries < 8; ++tries) {
            const int other = below(last() + 1);
            const int along = below(values_[other].ndim());
            if (values_[other].shape(along) != values_[x].shape(axis)) continue;
            operands.push_back(other);
            return [=](const Tensors& v) {
                std::vector<int> others(v[1].ndim());
                std::iota(others.begin(), others.end(), 0);
                std::erase(others, along);
                return small(sum(v[1], others));
            };
        }
        return
            [=](const Tensors& v) { return small(arange(v[0].dim(axis), int32, v[0].device())); };
    }

    void draw_op(int x) {
        const int ndim = values_[x].ndim();
        const int axis = below(ndim);
        const int other = below(ndim);
        const int count = 1 + below(3);
        const auto unary = [&](const char* name, const auto& op) {
            add(fmt::format("{}[{} {} {}]", name, axis, other, count), {x},
                [=](const Tensors& v) { return op(v[0]); });
        };
        const auto with_line = [&](const char* name, const auto& op) {
            std::vector operands = {x};
            const Op line = line_like(x, axis, operands);
            add(fmt::format("{}[{} {}]", name, axis, count), operands,
                [=](const Tensors& v) { return op(v[0], line(v)); });
        };
        const auto along = [=](const Slice& part) {
            std::vector<Slice> slices(axis + 1);
            slices[axis] = part;
            return slices;
        };
        const auto at_end = [=](const Tensor& y) { return moveaxis(y, axis, -1); };
        switch (below(28)) {
        case 0:
            return unary("formula",
                         [](const Tensor& y) { return small(where(y > 0, y * 2, -y) + 1); });
        case 1:
            return with_line("add",
                             [=](const Tensor& y, const Tensor& z) { return at_end(y) + z; });
        case 2:
            return with_line("outer", [](const Tensor& y, const Tensor& z) {
                return small(expand_dims(y, -1) * z);
            });
        case 3: return unary("swap", [=](const Tensor& y) { return swapaxes(y, axis, other); });
        case 4:
            return unary("flatten", [=](const Tensor& y) {
                return reshape(y, {y.dim(axis), count_beside(y, axis)});
            });
        case 5:
            return unary("regroup", [](const Tensor& y) {
                return reshape(y, Dims(y.dims().rbegin(), y.dims().rend()));
            });
        case 6: return unary("ravel", [](const Tensor& y) { return reshape(y, {-1}); });
        case 7: return unary("sum", [=](const Tensor& y) { return small(sum(y, axis)); });
        case 8:
            return unary("centre",
                         [=](const Tensor& y) { return small(y - sum(y, axis, keepdims)); });
        case 9:
            return unary("any", [=](const Tensor& y) { return y * any(y > 1, other, keepdims); });
        case 10: return unary("drop", [=](const Tensor& y) { return slice(y, along({count})); });
        case 11:
            return unary("head", [=](const Tensor& y) { return slice(y, along({0, 5 * count})); });
        case 12:
            return unary("step", [=](const Tensor& y) {
                return slice(y, along({.step = other == 0 ? -count : count + 1}));
            });
        case 13:
            return unary("concat", [=](const Tensor& y) {
                return concat({y, -slice(y, along({0, -1}))}, axis);
            });
        case 14: return unary("stack", [=](const Tensor& y) { return stack({y, y + 1}, axis); });
        case 15:
            return unary("pad", [=](const Tensor& y) {
                return pad(y, {{count, other}}, {.value = 2});
            });
        case 16: return unary("roll", [=](const Tensor& y) { return roll(y, count, axis); });
        case 17:
            return unary("cumulative_sum",
                         [=](const Tensor& y) { return small(cumulative_sum(y, axis)); });
        case 18: return unary("sort", [=](const Tensor& y) { return sort(y, axis); });
        case 19: return unary("argsort", [=](const Tensor& y) { return small(argsort(y, axis)); });
        case 20:
            return with_line("matmul", [=](const Tensor& y, const Tensor& z) {
                return small(
                    matmul(at_end(y), small(outer(z, arange(count == 1 ? z.dim(0) : 6 * count - 10,
                                                            float32, y.device())))));
            });
        case 21:
            return unary("gram", [](const Tensor& y) {
                const Tensor rows = y.ndim() == 1 ? expand_dims(y, 1) : y;
                return small(matmul(rows, matrix_transpose(rows)));
            });
        case 22:
            return with_line("take", [=](const Tensor& y, const Tensor& z) {
                return take(y, astype(z, int32), axis, {IndexMode::wrap});
            });
        case 23:
            return with_line("index_add", [=](const Tensor& y, const Tensor& z) {
                return small(index_add(y, astype(z, int32), y, axis, {IndexMode::clamp}));
            });
        case 24:
            return unary("slice_scatter", [=](const Tensor& y) {
                return slice_scatter(y, slice(y, along({0, -1})), along({1}));
            });
        case 25: return unary("size", [=](const Tensor& y) { return small(y + y.dim(axis)); });
        case 26:
            return unary("scan", [=](const Tensor& y) {
                const auto step = [](const Tensor& state, const Tensor& row) {
                    return std::pair(small(state * 2 + row), state);
                };
                return scan(step, sum(y, axis) * 0, moveaxis(y, axis, 0)).second;
            });
        default:
            return unary("grad", [=](const Tensor& y) {
                return small(
                    grad([=](const Tensor& z) { return sum(square(z) * flip(z, axis)); })(y));
            });
        }
    }

    void draw_ending() {
        const int axis = below(values_.back().ndim());
        const int choice = below(4);
        program_.is_inexact_ = true;
        add(fmt::format("ending[{} {}]", choice, axis), {last()}, [=](const Tensors& v) {
            const Tensor rows = moveaxis(v[0], axis, -1);
            if (choice == 0) return softmax(v[0], axis);
            if (choice == 1) return nn::layer_norm(rows);
            if (choice == 2) return v[0] - mean(v[0], axis, keepdims);
            const Tensor x = sin(
                expand_dims(sum(reshape(rows, {count_beside(v[0], axis), rows.dim(-1)}), 0), 1) +
                arange(8, float32, v[0].device()));
            return nn::attention(x, x, -x, {.is_causal = axis == 0});
        });
    }

    SizedProgram& program_;
    std::mt19937 random_;
    Tensors values_;
};

SizedProgram::SizedProgram(unsigned seed) { Writer(*this, seed).write(); }

std::vector<Spec> SizedProgram::specs(const Dim& n, const Dim& m) const {
    std::vector<Spec> all;
    for (const Shape& extents : inputs_) {
        Dims& shape = all.emplace_back(Spec{{}, float32}).shape;
        for (const std::int64_t extent : extents)
            shape.push_back(extent == first_size ? n : extent == second_size ? m : extent);
    }
    return all;
}

SizedProgram::Tensors SizedProgram::arguments(std::int64_t n, std::int64_t m, Device device) const {
    std::minstd_rand random(n + 1000 * m);
    Tensors all;
    for (const Spec& spec : specs(n, m)) {
        std::vector<float> values(element_count(spec.shape).value());
        for (float& value : values) value = static_cast<float>(random() % 7) - 3;
        all.push_back(tensor(values, spec.shape.values(), device));
    }
    return all;
}

SizedProgram::Tensors SizedProgram::operator()(const Tensors& inputs) const {
    Tensors values = inputs;
    for (const Step& step : steps_) {
        Tensors operands;
        for (const int operand : step.operands) operands.push_back(values[operand]);
        values.push_back(step.op(operands));
    }
    Tensors results;
    for (const int output : outputs_) results.push_back(values[output]);
    return results;
}

}  // namespace fusile::testing
