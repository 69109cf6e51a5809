// The few things that a tensor graph is made of. Every other op is a composite of them.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include <fusile/call_site.hpp>

#include "core/convolution.hpp"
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
    /// Whether it is a number that stands for a tensor, and not a tensor that was asked for.
    bool is_broadcast = true;
};

/// Each element is its own row-major position.
struct Iota {};

/// A buffer with nothing in it yet, for updates to fill.
struct Blank {};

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
/// Any places of the source, by their row-major positions. They may overlap, as windows do.
struct Restride {
    std::vector<std::int64_t> strides;
    std::int64_t offset = 0;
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

/// What happens to an index that is out of range, once a negative one is counted from the end.
enum class BadIndex : std::uint8_t {
    reported,
    ignored,  // a gather gives some element, and a scatter changes none
};

/// (source, indices): the source's element with its coordinate on `axis` replaced by the index.
/// The indices have the result's shape, which differs from the source's on that axis alone.
struct Gather {
    int axis;
    BadIndex bad_index = BadIndex::reported;
};

enum class Merge : std::uint8_t {
    add,
    minimum,
    maximum,
    replace,  // no two indices may name the same element
};

// The updates. Each overwrites its base's buffer, so in a Program the base is a Copy, a Blank, or
// an input or an update that nothing else uses.

/// (base, indices, values): the reverse of Gather.
struct Scatter {
    int axis;
    Merge merge = Merge::add;
    BadIndex bad_index = BadIndex::reported;
};

/// (base, values): the reverse of Stride.
struct Overwrite {
    Stride region;
};

// The routines.

/// The running combinations of a tuple of operands, which it casts to and from the combiner's
/// dtypes.
struct Scan {
    int axis;
    std::shared_ptr<const Combiner> combiner;
};

/// Along the last axis, stable and with NaN last. A second result has the keys' old positions.
struct Sort {
    bool is_descending = false;
};

/// (batches, rows, depth) by (batches, depth, columns).
struct Matmul {};

/// (input, weights).
struct Conv {
    Convolution shape;
};

/// The operand, in a buffer of its own.
struct Copy {};

using Primitive =
    std::variant<Input, Constant, Iota, Blank, Elementwise, Reshape, Permute, Expand, Stride,
                 Restride, Reduce, Gather, Scatter, Overwrite, Scan, Sort, Matmul, Conv, Copy>;

template <class... Kinds>
bool is(const Primitive& primitive) {
    return (std::holds_alternative<Kinds>(primitive) || ...);
}

inline bool is_view(const Primitive& primitive) {
    return is<Reshape, Permute, Expand, Stride, Restride>(primitive);
}
inline bool is_update(const Primitive& primitive) { return is<Scatter, Overwrite>(primitive); }
inline bool is_routine(const Primitive& primitive) {
    return is<Scan, Sort, Matmul, Conv>(primitive);
}

/// Whether its results are always in buffers, and never computed where they are read.
inline bool is_in_memory(const Primitive& primitive) {
    return is<Input, Blank>(primitive) || is_update(primitive) || is_routine(primitive);
}

/// The axis that a gather's or a scatter's indices point into.
int indexed_axis(const Primitive& primitive);
/// Whether it is a gather or a scatter that reports a bad index.
bool checks_indices(const Primitive& primitive);

/// Where a view's elements lie in its source.
Layout view_layout(const Primitive& view, const Shape& source, const Shape& result);

/// Where the elements lie that differ only on these axes, and those that differ only on the others.
std::pair<Layout, Layout> separate_axes(const Shape& shape, const std::vector<int>& axes);

/// All that a plan depends on: not a constant's value.
void write_signature(ByteWriter& out, const Primitive& primitive);

}  // namespace fusile::graph
