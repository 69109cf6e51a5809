// The few things that a tensor graph is made of. Every other op is a composite of them.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include <fusile/call_site.hpp>

#include "core/hash.hpp"
#include "core/shape.hpp"
#include "graph/index.hpp"
#include "ir/op.hpp"

namespace fusile::graph {

struct Program;

struct TensorType {
    DType dtype = float32;
    Shape shape;

    std::int64_t size() const { return element_count(shape); }
    std::int64_t bytes() const { return size() * bytes_of(dtype); }
};

/// The op that the user called, and where.
struct Origin {
    const char* op = "";
    CallSite site = {};
};

/// Data in a buffer, in row-major order.
struct Input {};

/// One value everywhere. It reaches a kernel as an argument, so a new value needs no new kernel.
struct Constant {
    Number value;
    bool is_broadcast =
        true;  // a number that stands for a tensor, and not a tensor that was asked for
};

/// Each element is its own row-major position.
struct Iota {};

/// The operands have the result's shape.
struct Elementwise {
    ir::Op op;
};

// The views.
struct Reshape {};
struct Permute {
    std::vector<int> axes;
};
/// Repeats axes of extent 1, and adds leading ones.
struct Expand {};
struct Stride {
    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> steps;
};

/// How a reduction joins two tuples into one. Any order and any grouping must be right.
struct Combiner {
    std::shared_ptr<const Program> function;  // elementwise, from the two tuples to the new one
    std::vector<Number> identity;
    bool rounds = false;  // long chains lose accuracy, so schedules keep them short
    Digest digest = {};
};

/// Reduces a tuple of operands of one shape. The results drop the axes, or keep them as 1.
struct Reduce {
    std::vector<int> axes;
    std::shared_ptr<const Combiner> combiner;
};

/// (source, indices): the source's element with its coordinate on `axis` replaced by the index.
/// The indices have the result's shape, which differs from the source's on that axis alone.
struct Gather {
    int axis;
};

/// (base, indices, updates): the reverse of Gather, adding to the base. It overwrites the base's
/// buffer, so in a Program the base is a Copy, or an input or a scatter that nothing else uses.
struct ScatterAdd {
    int axis;
};

/// The operand, in a buffer of its own.
struct Copy {};

using Primitive = std::variant<Input, Constant, Iota, Elementwise, Reshape, Permute, Expand, Stride,
                               Reduce, Gather, ScatterAdd, Copy>;

template <class... Kinds>
bool is(const Primitive& primitive) {
    return (std::holds_alternative<Kinds>(primitive) || ...);
}

inline bool is_view(const Primitive& primitive) {
    return is<Reshape, Permute, Expand, Stride>(primitive);
}

/// Where a view's elements lie in its source.
Layout view_layout(const Primitive& view, const Shape& source, const Shape& result);

/// Where the elements lie that differ only on these axes, and those that differ only on the others.
std::pair<Layout, Layout> separate_axes(const Shape& shape, const std::vector<int>& axes);

/// All that a plan depends on: not a constant's value.
void write_signature(ByteWriter& out, const Primitive& primitive);

}  // namespace fusile::graph
