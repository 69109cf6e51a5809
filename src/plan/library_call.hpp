// Work that a vendor's library may do in place of a kernel. A call's buffers are its inputs, and
// then its outputs. Compiled graphs ship this header.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "base/types/convolution.hpp"
#include "base/types/elimination.hpp"

#include <fusile/dtype.hpp>

namespace fusile::runtime {

/// Where a batch of matrices lies in its buffer, in elements. Either its rows or its columns are
/// contiguous, and they do not overlap.
template <class Size>
struct BasicMatrices {
    Size offset = 0;
    Size batch_stride = 0;
    Size line_stride = 0;  // from one contiguous row or column to the next
    bool is_column_major = false;

    friend bool operator==(const BasicMatrices&, const BasicMatrices&) = default;
};

template <class Size>
struct BasicMatmulCall {
    DType dtype = float32;
    Size batches = 1;
    Size rows = 1;
    Size columns = 1;
    Size k = 1;
    BasicMatrices<Size> left;
    BasicMatrices<Size> right;
    bool may_use_tf32 = false;
    bool flushes_subnormals = false;
    /// Whether the result is float32, though `dtype` is a 16-bit float.
    bool has_wide_result = false;
    // Each of these is a further input, which is added to the product.
    bool has_bias = false;    // one row
    bool has_addend = false;  // laid out as the result is

    BasicMatrices<Size> result() const { return {0, rows * columns, columns, false}; }

    friend bool operator==(const BasicMatmulCall&, const BasicMatmulCall&) = default;
};

template <class Size>
struct BasicConvCall {
    DType dtype = float32;
    BasicConvolution<Size> shape;
    bool may_use_tf32 = false;
    bool gives_weights = false;  // their cotangent, from the input and the output's cotangent
    bool may_add_in_any_order = false;

    friend bool operator==(const BasicConvCall&, const BasicConvCall&) = default;
};

/// Where (batches, heads, rows, features) lies in its buffer, in elements. Each row is contiguous.
template <class Size>
struct BasicHeads {
    Size offset = 0;
    Size batch_stride = 0;
    Size head_stride = 0;
    Size row_stride = 0;

    friend bool operator==(const BasicHeads&, const BasicHeads&) = default;
};

enum class AttentionPass : std::uint8_t {
    inference,  // (queries, keys, values) give the result
    training,   // and each query's logsumexp, in float32
    backward,   // those five and the result's cotangent give the first three's, row-major
};

/// Attention with no mask. If it is causal, there are as many keys as queries. Compiled graphs make
/// no such call.
template <class Size>
struct BasicAttentionCall {
    DType dtype = float16;
    AttentionPass pass = AttentionPass::inference;
    double scale = 1;
    bool is_causal = false;
    Size batches = 1;
    Size heads = 1;
    Size key_heads = 1;
    Size queries = 1;
    Size keys = 1;
    Size features = 1;
    /// Of the queries, the keys, the values, the result and its cotangent.
    std::array<BasicHeads<Size>, 5> layouts = {};

    friend bool operator==(const BasicAttentionCall&, const BasicAttentionCall&) = default;
};

template <class Size, class Change>
auto map_sizes(const BasicAttentionCall<Size>& x, Change&& change) {
    BasicAttentionCall<decltype(change(Size()))> changed{x.dtype,
                                                         x.pass,
                                                         x.scale,
                                                         x.is_causal,
                                                         change(x.batches),
                                                         change(x.heads),
                                                         change(x.key_heads),
                                                         change(x.queries),
                                                         change(x.keys),
                                                         change(x.features)};
    for (auto layout = changed.layouts.begin(); const BasicHeads<Size>& old : x.layouts) {
        *layout++ = {change(old.offset), change(old.batch_stride), change(old.head_stride),
                     change(old.row_stride)};
    }
    return changed;
}

/// It works in place on its first output, which has `order * columns` elements for each matrix. Its
/// input is the triangles, or that output again. A factorisation has a second output of int32, with
/// LAPACK's pivots and then its status for each matrix. Compiled graphs make no such call.
template <class Size>
struct BasicEliminationCall {
    DType dtype = float32;
    EliminationKind kind = EliminationKind::cholesky;
    Size batches = 1;
    Size order = 1;
    Size columns = 1;

    friend bool operator==(const BasicEliminationCall&, const BasicEliminationCall&) = default;
};

template <class Size>
using BasicLibraryCall = std::variant<BasicMatmulCall<Size>, BasicConvCall<Size>,
                                      BasicAttentionCall<Size>, BasicEliminationCall<Size>>;

// A plan's sizes may be symbolic. A driver gets numbers.
using Matrices = BasicMatrices<std::int64_t>;
using MatmulCall = BasicMatmulCall<std::int64_t>;
using ConvCall = BasicConvCall<std::int64_t>;
using AttentionCall = BasicAttentionCall<std::int64_t>;
using EliminationCall = BasicEliminationCall<std::int64_t>;
using LibraryCall = BasicLibraryCall<std::int64_t>;

/// With `change` of each size.
template <class Size, class Change>
auto map_sizes(const BasicLibraryCall<Size>& call, Change&& change) {
    using To = decltype(change(Size()));
    if (const auto* x = std::get_if<BasicConvCall<Size>>(&call))
        return BasicLibraryCall<To>(BasicConvCall<To>{x->dtype, map_sizes(x->shape, change),
                                                      x->may_use_tf32, x->gives_weights,
                                                      x->may_add_in_any_order});
    if (const auto* x = std::get_if<BasicAttentionCall<Size>>(&call))
        return BasicLibraryCall<To>(map_sizes(*x, change));
    if (const auto* x = std::get_if<BasicEliminationCall<Size>>(&call))
        return BasicLibraryCall<To>(BasicEliminationCall<To>{x->dtype, x->kind, change(x->batches),
                                                             change(x->order), change(x->columns)});
    const auto& x = std::get<BasicMatmulCall<Size>>(call);
    const auto matrices = [&](const BasicMatrices<Size>& m) {
        return BasicMatrices<To>{change(m.offset), change(m.batch_stride), change(m.line_stride),
                                 m.is_column_major};
    };
    return BasicLibraryCall<To>(
        BasicMatmulCall<To>{x.dtype, change(x.batches), change(x.rows), change(x.columns),
                            change(x.k), matrices(x.left), matrices(x.right), x.may_use_tf32,
                            x.flushes_subnormals, x.has_wide_result, x.has_bias, x.has_addend});
}

}  // namespace fusile::runtime
