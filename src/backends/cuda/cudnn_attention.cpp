// The library finds attention in a graph by its pattern, so the ops here and their order are those
// that its manual gives.

#include "backends/cuda/cudnn_attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fusile::cuda {
namespace {

using cudnn::Op;
using cudnn::Reduction;
using cudnn::Tensor;
using runtime::AttentionPass;
using Value = cudnn::Graph::Value;

// Earlier ones mask with a finite number, or need their workspace cleared.
constexpr std::size_t oldest_version = 91000;
constexpr std::int64_t elements_per_access = 8;
constexpr std::int64_t max_features = 128;

// Of a call's layouts.
enum : int { of_queries, of_keys, of_values, of_result, of_cotangent };

cudnn::Extents shape_of(const runtime::AttentionCall& call, int layout) {
    return layout == of_keys || layout == of_values
               ? cudnn::Extents{call.batches, call.key_heads, call.keys, call.features}
               : cudnn::Extents{call.batches, call.heads, call.queries, call.features};
}

// An axis with one position may come with any stride, and the library wants a sensible one.
cudnn::Extents strides_of(const runtime::AttentionCall& call, int layout) {
    const auto& given = call.layouts[layout];
    const cudnn::Extents shape = shape_of(call, layout);
    const std::int64_t head = shape[1] > 1 ? given.head_stride : shape[2] * given.row_stride;
    const std::int64_t span = std::max(shape[1] * head, shape[2] * given.row_stride);
    return {shape[0] > 1 ? given.batch_stride : span, head, given.row_stride, 1};
}

class AttentionWriter {
public:
    AttentionWriter(const runtime::AttentionCall& call, cudnn::Graph& graph)
        : call_(call),
          graph_(graph),
          type_(static_cast<cudnn::Type>(element_type(call.dtype).in_cudnn)),
          pairs_({call.batches, call.heads, call.queries, call.keys}),
          rows_({call.batches, call.heads, call.queries, 1}),
          queries_(graph.input(laid_out(of_queries, 0))),
          keys_(graph.input(laid_out(of_keys, 1).transposed())),
          scale_(graph.constant(static_cast<float>(call.scale))) {}

    void write_forward() {
        const Value scores = masked(scaled(graph_.matmul(queries_, keys_, pairs_)));
        const Value greatest = graph_.reduce(Reduction::max, scores, rows_);
        const Value exponentials =
            graph_.apply(Op::exp, {graph_.apply(Op::subtract, {scores, greatest})});
        const Value total = graph_.reduce(Reduction::sum, exponentials, rows_);
        graph_.apply(Op::add, {greatest, graph_.apply(Op::log, {total})},
                     call_.pass == AttentionPass::training ? in_buffer(rows_, 4) : rows_);
        const Value weights =
            graph_.apply(Op::divide, {exponentials, total}, Tensor(pairs_.shape, type_));
        graph_.matmul(weights, graph_.input(laid_out(of_values, 2)), laid_out(of_result, 3));
    }

    void write_backward() {
        const Value values = graph_.input(laid_out(of_values, 2).transposed());
        const Value result = graph_.input(laid_out(of_result, 3));
        const Value logsumexp = graph_.input(in_buffer(rows_, 4));
        const Value cotangent = graph_.input(laid_out(of_cotangent, 5));

        // The pattern has a factor here for dropout.
        const Value unscaled =
            graph_.reduce(Reduction::sum, graph_.apply(Op::multiply, {cotangent, result}), rows_);
        const Value dots = graph_.apply(Op::multiply, {unscaled, graph_.constant(1)},
                                        graph_.in_workspace(rows_.shape));

        const Value scores = scaled(graph_.matmul(queries_, keys_, pairs_));
        const Value weights =
            graph_.apply(Op::exp, {masked(graph_.apply(Op::subtract, {scores, logsumexp}))});
        sum_over_queries(weights, cotangent, 8);

        const Value of_weights = graph_.matmul(cotangent, values, pairs_);
        const Value of_scores = scaled(
            graph_.apply(Op::multiply, {graph_.apply(Op::subtract, {of_weights, dots}), weights}));
        sum_over_queries(of_scores, queries_, 7);

        const cudnn::Extents shape = shape_of(call_, of_queries);
        const Value sums =
            graph_.matmul(of_scores, graph_.transpose(keys_, type_), graph_.in_workspace(shape));
        graph_.apply(Op::identity, {sums}, in_buffer(Tensor(shape, type_), 6));
    }

private:
    static Tensor in_buffer(Tensor x, int buffer) {
        x.home = {cudnn::Home::Kind::buffer, buffer};
        return x;
    }

    Tensor laid_out(int layout, int buffer) const {
        Tensor x = in_buffer(Tensor(shape_of(call_, layout), type_), buffer);
        x.strides = strides_of(call_, layout);
        x.home.offset = call_.layouts[layout].offset * element_type(call_.dtype).bytes;
        return x;
    }

    Value scaled(Value x) { return graph_.apply(Op::multiply, {x, scale_}); }

    Value masked(Value scores) {
        if (!call_.is_causal) return scores;
        const Value is_seen = graph_.apply(
            Op::greater_equal, {graph_.positions(scores, 2), graph_.positions(scores, 3)},
            Tensor(pairs_.shape, cudnn::Type::boolean));
        return graph_.apply(
            Op::select,
            {scores, graph_.constant(-std::numeric_limits<float>::infinity()), is_seen});
    }

    // The cotangent of the keys or of the values, to which each head of a group adds.
    void sum_over_queries(Value pairs, Value features, int buffer) {
        const Tensor result = in_buffer(Tensor(shape_of(call_, of_keys), type_), buffer);
        const Value by_key = graph_.transpose(pairs, type_);
        if (call_.heads == call_.key_heads) {
            graph_.matmul(by_key, features, result);
        } else {
            const Tensor by_head({call_.batches, call_.heads, call_.keys, call_.features}, type_);
            graph_.reduce(Reduction::sum, graph_.matmul(by_key, features, by_head), result);
        }
    }

    const runtime::AttentionCall& call_;
    cudnn::Graph& graph_;
    cudnn::Type type_;
    Tensor pairs_;  // an element for each query and key
    Tensor rows_;   // one for each query
    Value queries_;
    Value keys_;  // transposed
    Value scale_;
};

}  // namespace

bool CudnnAttention::accepts(const Call& call) {
    const auto is_whole = [](std::int64_t size) {
        return size > 0 && size % elements_per_access == 0;
    };
    for (const int layout : {of_queries, of_keys, of_values, of_result, of_cotangent}) {
        const cudnn::Extents strides = strides_of(call, layout);
        const cudnn::Extents shape = shape_of(call, layout);
        for (int axis = 0; axis < 3; ++axis) {
            if (!is_whole(strides[axis]) ||
                strides[axis] > std::numeric_limits<int>::max() / shape[axis])
                return false;
        }
        if (call.layouts[layout].offset % elements_per_access != 0) return false;
    }
    return (call.dtype == float16 || call.dtype == bfloat16) &&
           std::isnormal(static_cast<float>(call.scale)) && call.scale > 0 &&
           is_whole(call.features) && call.features <= max_features;
}

// A new set of sizes may take a second to compile, so it must be large, and round enough to recur.
bool CudnnAttention::is_worthwhile(const Call& call, int capability) {
    constexpr int hopper = 90;
    constexpr std::int64_t round_length = 128;
    constexpr double least_work = 0x1p33;
    const double work = static_cast<double>(call.batches * call.heads * call.queries) *
                        static_cast<double>(call.keys * call.features);
    return capability >= hopper && work >= least_work && call.queries % round_length == 0 &&
           call.keys % round_length == 0;
}

bool CudnnAttention::is_installed() const {
    return api_.library.missing() == nullptr && api_.version() >= oldest_version;
}

Result CudnnAttention::open(Stream lasting_stream) {
    lasting_stream_ = lasting_stream;
    void* handle = nullptr;
    const int status = api_.create_handle(&handle);
    if (status == 0) handle_ = handle;
    return library_result(status != 0 ? status : api_.set_stream(handle_, lasting_stream_),
                          "start");
}

std::optional<Algorithm> CudnnAttention::choose(const Call& call, Limits /*limits*/) {
    auto found = std::ranges::find(plans_, call, [](const auto& x) { return x.first; });
    if (found == plans_.end()) {
        cudnn::Graph graph(api_);
        AttentionWriter writer(call, graph);
        call.pass == AttentionPass::backward ? writer.write_backward() : writer.write_forward();
        found = plans_.emplace(plans_.end(), call, std::move(graph).compile(handle_));
    }
    if (!found->second) return std::nullopt;
    return Algorithm{{static_cast<std::uint64_t>(found - plans_.begin())},
                     found->second->workspace_bytes};
}

Result CudnnAttention::run(const Call& /*call*/, const Algorithm& algorithm,
                           std::span<const Memory> buffers, Memory workspace, Stream stream) const {
    int status = api_.set_stream(handle_, stream);
    if (status == 0)
        status = plans_[algorithm.words[0]].second->run(api_, handle_, buffers, workspace);
    const int restored = api_.set_stream(handle_, lasting_stream_);
    return library_result(status != 0 ? status : restored, "compute attention");
}

}  // namespace fusile::cuda
