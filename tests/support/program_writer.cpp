#include "support/program_writer.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "support/devices.hpp"
#include "support/ops.hpp"

namespace fusile::testing {
namespace {

bool broadcast_within_bounds(const Shape& a, const Shape& b) {
    std::int64_t size = 1;
    for (std::size_t back = 1; back <= std::max(a.size(), b.size()); ++back) {
        const std::int64_t first = back <= a.size() ? a[a.size() - back] : 1;
        const std::int64_t second = back <= b.size() ? b[b.size() - back] : 1;
        if (first != second && first != 1 && second != 1) return false;
        size *= first == 1 ? second : first;
    }
    return size <= max_drawn_size;
}

}  // namespace

DType ProgramWriter::any_dtype() {
    const DType dtype = variety_ == Variety::float32_only || below(2) == 0 ? float32 : pick(dtypes);
    return supports(program.device, dtype) ? dtype : float32;
}

std::int64_t ProgramWriter::any_extent() {
    if (below(60) == 0) return 0;
    return pick(
        std::array{1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 12, 16, 17, 31, 33, 64, 67, 128, 130, 300, 1030});
}

Shape ProgramWriter::any_shape() {
    Shape shape(pick(std::array{0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4}));
    do {
        for (std::int64_t& extent : shape) extent = any_extent();
    } while (reference::size_of(shape) > max_drawn_size);
    return shape;
}

std::vector<int> ProgramWriter::any_axes(const Drawn& x) {
    std::vector<int> axes;
    const int certain = x.ndim() > 0 ? below(x.ndim()) : 0;
    for (int axis = 0; axis < x.ndim(); ++axis) {
        if (axis == certain || below(4) == 0) axes.push_back(axis);
    }
    return axes;
}

Drawn ProgramWriter::note(const std::string& name, const std::vector<Drawn>& operands,
                          std::function<Tensor(const Tensors&)> op, reference::Array array) {
    const auto number = static_cast<int>(program.steps.size());
    RandomProgram::Step& step = program.steps.emplace_back();
    step.op = std::move(op);
    program.text += fmt::format("v{} = {}", number, name);
    for (const Drawn& operand : operands) {
        step.operands.push_back(operand.step);
        program.text += fmt::format(" v{}", operand.step);
    }
    program.text +=
        fmt::format("  # {} {}\n", to_string(array.dtype), ::testing::PrintToString(array.shape));
    return {std::move(array), number};
}

Drawn ProgramWriter::input(DType dtype, const Shape& shape, int low, int high) {
    program.inputs.push_back(reference::random_integers(random_, dtype, shape, low, high));
    return note("input", {}, nullptr, program.inputs.back());
}

Drawn ProgramWriter::cast(const Drawn& x, DType dtype) {
    if (x.dtype() == dtype) return x;
    return note(
        "astype", {x}, [=](const Tensors& v) { return v[0].astype(dtype); },
        reference::astype(x.array, dtype));
}

Drawn ProgramWriter::reshaped(const Drawn& x, const Shape& shape) {
    return note("reshape", {x}, [=](const Tensors& v) { return reshape(v[0], shape); },
                {x.dtype(), shape, x.array.values});
}

Drawn ProgramWriter::summable(const Drawn& x) {
    const auto is_small = [](reference::Real value) {
        return std::abs(value) <= 256 && value == std::floor(value);
    };
    if (std::ranges::all_of(x.array.values, is_small)) return x;
    return cast(cast(x, int8), reference::is_real(x.dtype()) ? x.dtype() : int32);
}

Drawn ProgramWriter::partner(const Drawn& x) {
    for (int attempt = 0; attempt < 3; ++attempt) {
        const Drawn other = pick(pool);
        if (broadcast_within_bounds(x.shape(), other.shape())) return cast(other, x.dtype());
    }
    Shape shape(x.shape().begin() + below(x.ndim() / 2 + 1), x.shape().end());
    std::int64_t size = x.size();
    for (std::int64_t& extent : shape) {
        if (const std::int64_t wider = any_extent();
            extent == 1 && size * wider <= max_drawn_size) {
            extent = wider;
            size *= wider;
        } else if (below(4) == 0) {
            extent = 1;
        }
    }
    return input(x.dtype(), shape);
}

}  // namespace fusile::testing
