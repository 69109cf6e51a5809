// The few things that a tensor graph is made of. Every other op is a composite of them.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <fusile/call_site.hpp>

#include "base/types/convolution.hpp"
#include "base/types/elimination.hpp"
#include "base/types/exchange.hpp"
#include "base/types/factorisation.hpp"
#include "base/types/hash.hpp"
#include "base/types/origin.hpp"
#include "base/types/shape.hpp"
#include "graph/ir/composite.hpp"
#include "graph/ir/structured.hpp"
#include "graph/ir/user_kernel.hpp"
#include "graph/shapes/index.hpp"
#include "kernel/ir/function.hpp"

namespace fusile::graph {

struct Program;

struct TensorType {
    DType dtype = float32;
    Dims shape;

    Dim size() const { return element_count(shape); }
    Dim bytes() const { return size() * bytes_of(dtype); }
    bool is_empty() const { return std::ranges::any_of(shape, is_zero); }

    friend bool operator==(const TensorType&, const TensorType&) = default;
};

using fusile::Origin;

/// Data in a buffer, in row-major order.
struct Input {
    /// Whether an update may overwrite it.
    bool is_writable = false;
    /// Whether the plan may reuse the buffer for any other value once it has read it.
    bool is_donated = false;
};

/// One value everywhere. It reaches a kernel as an argument, so a new value needs no new kernel.
struct Constant {
    Number value;
    /// Whether it is a number that stands for a tensor, and not a tensor that was asked for.
    bool is_broadcast = true;
    /// The replay's number that supplies the value, if one does. In a loop's body it is the
    /// counter.
    std::optional<int> argument = {};
};

/// Each element is `start`, plus `step` times its row-major position. With a step of 0, it turns a
/// size into a value.
struct Iota {
    Dim start = 0;
    Dim step = 1;
};

/// A buffer with nothing in it yet, for updates to fill.
struct Empty {};

/// The operands have the result's shape.
struct Elementwise {
    ir::Op op;
};

/// One result of a scalar function, applied to each element. The operands have the result's shape.
struct Map {
    std::shared_ptr<const ir::Function> function;
    int result = 0;
};

// The views.
struct Reshape {};
struct Permute {
    std::vector<int> axes;
};
/// Repeats axes of extent 1, and adds leading ones.
struct Expand {};
struct Slice {
    Dims starts;
    std::vector<std::int64_t> steps;
};
/// A view with any strides into the source's row-major elements. They may overlap, as windows do.
struct AsStrided {
    Dims strides;
    Dim offset = 0;
};

// The ops that rearrange elements piece by piece. Fusion reads through them, as through views.

/// What lies beyond either end of `a b c`.
enum class Border : std::uint8_t {
    constant,  // the elements of another tensor
    edge,      // a a | a b c | c c
    reflect,   // c b | a b c | b a
    wrap,      // b c | a b c | a b
};

/// (x, and with a constant border a fill of the result's shape): element `i` is `x[i - before]`.
/// Any shift and any shape are allowed, so it may also crop, and with a wrapped border, roll.
struct Pad {
    Dims before;
    Border border = Border::constant;
};

/// The operands end to end.
struct Concat {
    int axis;
};

/// Whether a sum is that of a matrix product or a convolution. Such a sum may take its products
/// unrounded, by fused multiply-adds.
enum class Contraction : std::uint8_t {
    none,
    thin,   // it has too little reuse for tiles, and is scheduled as any other sum
    tiled,  // each element of a factor is used many times
};

/// How a reduction or a scan combines two tuples into one. It must be associative.
struct Combiner {
    std::shared_ptr<const ir::Function> function;  // from the two tuples to the new one
    std::vector<Number> identity;
    bool rounds = false;   // long chains lose accuracy, so schedules keep them short
    bool commutes = true;  // a reduction needs this, but a scan does not
    Digest digest = {};
    std::optional<ir::Op> op = {};  // set if the function is just this op
    Contraction contraction = Contraction::none;
};

/// Reduces a tuple of operands of one shape. The results drop the axes, or keep them as 1.
struct Reduce {
    std::vector<int> axes;
    std::shared_ptr<const Combiner> combiner;
    /// Whether reducing nothing is an error, as for `max`. Symbolic extents may come to be 0.
    bool needs_elements = false;
};

/// What happens to an index that is out of range, once a negative one is counted from the end.
enum class BadIndex : std::uint8_t {
    reported,
    reported_if_negative_too,  // for labels, which do not count from the end
    ignored,                   // a gather gives some element, and a scatter changes none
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

// The updates. Each overwrites its base's buffer, so in a planned Program the base is a Copy, an
// Empty, or an input or an update that nothing needs afterwards (see copies.hpp).

/// (base, indices, values): the reverse of Gather.
struct Scatter {
    int axis;
    Merge merge = Merge::add;
    BadIndex bad_index = BadIndex::reported;
};

/// (base, values): the reverse of Slice.
struct UpdateSlice {
    Slice region;
};

// The ops that have template kernels.

/// An inclusive scan of a tuple of operands, which it casts to and from the combiner's dtypes.
struct Scan {
    int axis;
    std::shared_ptr<const Combiner> combiner;
};

/// A stable sort along the last axis, with NaN last. A second result has the keys' original
/// indices.
struct Sort {
    bool is_descending = false;
};

/// (batches, M, K) by (batches, K, N). For a library, the planner may append terms to add: a bias
/// of (N), and then an addend of the result's shape. A pass may instead give a product of 16-bit
/// floats a float32 result.
struct Matmul {};

using ConvShape = BasicConvolution<Dim>;

/// (input, weights).
struct Conv {
    ConvShape shape;
    /// Whether it takes (input, the output's cotangent) instead, and gives the weights' cotangent.
    /// Only a decomposition sets it, and never for a transposed shape.
    bool gives_weights = false;
};

/// (queries, keys, values, and perhaps a mask), each as (batches, heads, length, features), though
/// the mask has the keys for its features. A second result has a pair for each query: an offset
/// and a factor, so that a key's weight is `exp(score - offset) * factor`. One logsumexp would not
/// do, because a large mask leaves it no digits for the logarithm of the sum.
struct Attention {
    enum class Temperature : std::uint8_t { none, multiplies, divides };

    int temperature_operand() const { return has_mask ? 4 : 3; }
    int fill_operand() const { return temperature_operand() + (temperature != Temperature::none); }
    int first_function_operand() const { return fill_operand() + (has_fill ? 1 : 0); }
    int operand_count() const {
        return first_function_operand() +
               (score_function ? static_cast<int>(score_function->parameters.size()) - 1 : 0);
    }
    /// Of its VJP.
    int cotangent_operand() const { return operand_count(); }

    double scale = 1;
    bool is_causal = false;
    bool has_mask = false;

    // Only passes set the rest, so no transform and no file meets them.

    /// How an extra operand with no axes changes the scale.
    Temperature temperature = Temperature::none;
    /// Whether a last operand gives the score wherever the mask is false or minus infinity.
    bool has_fill = false;
    /// Whether a query that sees no key gets NaN, as from `softmax`, rather than zeros.
    bool empty_rows_are_nan = false;
    /// Whether the results are (batches, length, heads, features).
    bool interleaves_heads = false;
    /// It changes each dot product before all else. It also takes the elements of further
    /// operands, each of which has the shape of the scores or no axes.
    std::shared_ptr<const ir::Function> score_function = nullptr;
};

/// The VJP of Attention, which gives the cotangents of its queries, keys and values. Attention's
/// operands are followed by the result's cotangent, and by a triple for each query: the offset, the
/// factor, and the dot product of its result with the cotangent.
struct AttentionVjp {
    Attention attention;
    /// Whether Attention's own two results take the place of the triples. The planner sets it.
    bool is_for_library = false;
};

// Only decompositions make the next three, so no transform and no file meets them.

/// The Fourier transform along the middle axis of (outer, length, inner), over a divisor. The
/// length must have small factors. Real (outer, length, 2) stands for complex (outer, length, 1).
struct Fft {
    bool is_inverse = false;
    double divisor = 1;
    bool gives_pairs = false;  // whether the result has that real form
    /// Whether pairs are taken for a real signal, whose `length + 1` terms are given, doubled. Only
    /// a GPU does this, for a transform that takes half of a group's shared memory at most.
    bool untangles = false;
};

/// Whether a butterfly for each prime factor fits in registers.
bool has_small_factors(std::int64_t length);

/// Blocked elimination on (batches, rows, columns). The order is a multiple of the block.
struct Elimination {
    EliminationKind kind;
    int block;
};

/// Applies a function of all the elements of a row of each (rows, length) operand. Its results, in
/// order, fill rows of these lengths.
struct RowMap {
    std::shared_ptr<const ir::Function> function;
    std::vector<std::int64_t> lengths;
};

/// Factorises each matrix of the last two axes: on the host, unless it is small.
struct Factorise {
    Factorisation kind;
    Vectors vectors;
};

/// A gather's result, and a scatter's operand, has the ranks as its first axis. This is the only
/// primitive with an effect: each one runs, used or not, in the order in which they were made.
struct Collective {
    Exchange kind = Exchange::sum;
    std::string label = {};  // what the user asked for
    int root = 0;
    int ranks = 1;  // of the job that traced it
};

/// A launch argument that is a symbolic size.
struct SizeArgument {
    int place = 0;  // among the arguments, where it takes the place of a number
    Dim value;
    std::int64_t max = 0;  // that the kernel has room for
};

/// A user's kernel. It changes some operands as an update does its base.
struct Launch {
    std::shared_ptr<const UserKernel> kernel;
    Dim groups = 0;
    int group_size = 1;  // as the user sees it
    std::vector<Number> arguments;
    std::vector<SizeArgument> sizes = {};
};

/// An op that reports bad indices, or loops that its device cut short.
struct CheckSite {
    Origin origin;
    Dim extent = 0;
    std::shared_ptr<const UserKernel> kernel = nullptr;  // if it is a launch
    bool counts_from_end = true;
    bool watches_loops = false;
};

/// What an op that watches its loops leaves in its status word if they were cut short.
inline constexpr std::int32_t loops_cut_short = -1;

/// Runs other programs, whose inputs are its operands and whose outputs are its results.
struct Control {
    enum class Kind : std::uint8_t {
        counted,      // the body, `count` times
        conditional,  // the body, while the first operand is true
        branch,       // the first body if it is true, and else the second
    };

    Kind kind = Kind::counted;
    Dim count = 1;
    /// This many results become the next iteration's first operands, and take over their buffers.
    int carried = 0;
    std::vector<std::shared_ptr<const Program>> bodies = {};
    // These cover all the bodies, in order.
    std::vector<Number> scalars = {};
    std::vector<CheckSite> checks = {};
    Digest digest = {};
};

/// A copy of the operand, in a buffer of its own.
struct Copy {};

using Primitive = std::variant<Input, Constant, Iota, Empty, Elementwise, Map, Reshape, Permute,
                               Expand, Slice, AsStrided, Pad, Concat, Reduce, Gather, Scatter,
                               UpdateSlice, Scan, Sort, Matmul, Conv, Attention, AttentionVjp, Fft,
                               Elimination, RowMap, Factorise, Collective, Launch, Control, Copy,
                               Parameter, Detach, Custom, Cond, While, ScanLoop, Composite>;

template <class... Kinds>
bool is(const Primitive& primitive) {
    return (std::holds_alternative<Kinds>(primitive) || ...);
}

inline bool is_view(const Primitive& primitive) {
    return is<Reshape, Permute, Expand, Slice, AsStrided>(primitive);
}
inline bool is_piecewise(const Primitive& primitive) { return is<Pad, Concat>(primitive); }
inline bool is_update(const Primitive& primitive) { return is<Scatter, UpdateSlice>(primitive); }
/// Whether fusion cannot look inside it: it reads and writes whole tensors, by kernels of its own.
inline bool is_opaque(const Primitive& primitive) {
    return is<Scan, Sort, Matmul, Conv, Attention, AttentionVjp, Fft, Elimination, RowMap,
              Factorise, Collective, Launch, Control>(primitive);
}

/// Whether its results are always in buffers, and never computed where they are read.
inline bool is_in_memory(const Primitive& primitive) {
    return is<Input, Empty>(primitive) || is_update(primitive) || is_opaque(primitive);
}

/// Whether its results cost more to compute again than to keep: it is in memory, or a reduction.
inline bool is_worth_storing(const Primitive& primitive) {
    const auto* composite = std::get_if<Composite>(&primitive);
    return composite != nullptr ? composite->is_stored
                                : is<Reduce>(primitive) || is_in_memory(primitive);
}

/// The bodies of a structured primitive.
std::vector<SubgraphPtr*> subgraphs_of(Primitive& primitive);
/// The bodies of a structured primitive or of a Control.
std::vector<const Program*> bodies_of(const Primitive& primitive);

/// Whether it is a collective, or has one in a body.
bool communicates(const Primitive& primitive);

/// The operand whose buffer this result takes over, if any.
std::optional<int> overwritten_operand(const Primitive& primitive, int result);

/// The primitive's numbers that are not part of a plan, but come with each run.
std::span<const Number> scalars_of(const Primitive& primitive);

/// The axis that a gather's or a scatter's indices point into.
int indexed_axis(const Primitive& primitive);
/// Whether it is a gather, a scatter or a kernel that reports a bad index.
bool checks_indices(const Primitive& primitive);
/// Whether a gather's or a scatter's negative indices count from the end.
bool counts_from_end(const Primitive& primitive);

/// The function that a map, a reduction or a scan calls. Null for the other primitives.
const ir::Function* function_of(const Primitive& primitive);
/// Whether it runs a user's loops, and so reports if a device that limits loops cuts them short.
bool watches_loops(const Primitive& primitive);

/// Lists its own index check, or those in its bodies. `indexed` is the shape of its first operand.
std::vector<CheckSite> check_sites(const Primitive& primitive, const Dims& indexed, Origin origin);
int count_checks(const Primitive& primitive);

/// Whether its results can be overwritten in place by their only user.
inline bool owns_its_buffers(const Primitive& primitive) {
    return is_update(primitive) || is<Launch, Control>(primitive);
}

/// Where a view's elements lie in its source.
Layout view_layout(const Primitive& view, const Dims& source, const Dims& result);

/// Returns two layouts: one that goes over just these axes, and one that goes over the others.
std::pair<Layout, Layout> separate_axes(const Dims& shape, const std::vector<int>& axes);

/// Writes everything that a plan depends on, which leaves out a constant's value.
void write_signature(ByteWriter& out, const Primitive& primitive);

}  // namespace fusile::graph
