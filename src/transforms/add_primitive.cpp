// A graph that was exported with symbolic sizes is replayed at sizes that its ops never saw. So
// each primitive is checked again here, and gets the shortcuts for extents of 0 and 1 that its op
// takes.

#include <algorithm>

#include <fusile/linalg.hpp>

#include "api/launch.hpp"
#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "ops/composite.hpp"
#include "ops/exchanging.hpp"
#include "ops/gathering.hpp"
#include "ops/pieces.hpp"
#include "ops/reduction.hpp"
#include "ops/regions.hpp"
#include "ops/windows.hpp"
#include "transforms/lowering.hpp"
#include "transforms/step.hpp"

namespace fusile::transforms {
namespace {

struct PrimitiveAdder {
    const Call& call;
    const graph::Primitive& primitive;
    const Tensors& operands;
    const Types& types;
    Device device;

    Tensors keep(const graph::Primitive& kept) const {
        for (const graph::TensorType& type : types) checked_size(call.op(), type.shape);
        return call.add_all(kept, operands, types, device);
    }

    // A result that has elements, from an operand that has none, is an empty sum.
    Tensors keep_unless_empty(const graph::Primitive& kept) const {
        if (std::ranges::none_of(operands, is_empty) &&
            std::ranges::none_of(types, &graph::TensorType::is_empty))
            return keep(kept);
        Tensors zeros;
        for (const auto& [dtype, shape] : types)
            zeros.push_back(call.constant({dtype}, shape, device));
        return zeros;
    }

    void require_indexable(int axis, graph::BadIndex bad_index) const {
        if (bad_index != graph::BadIndex::ignored && is_zero(operands[0].dim(axis)) &&
            !is_zero(operands[1].dim(axis)))
            refuse_empty_axis(call, operands[0], axis);
    }

    Tensors operator()(const graph::Composite& x) const {
        return {add_composite(call, x, operands)};
    }
    Tensors operator()(const graph::Matmul&) const { return {matmul(operands[0], operands[1])}; }
    Tensors operator()(const graph::Detach&) const { return {call.detach(operands[0])}; }
    Tensors operator()(const graph::Launch& launch) const {
        return add_launch(call, launch, operands, types, device);
    }

    Tensors operator()(const graph::Conv& conv) const {
        return {convolve(call, operands[0], operands[1], conv.shape)};
    }

    Tensors operator()(const graph::Reduce& reduce) const {
        return add_reduction(call, reduce, operands, types[0].shape);
    }

    Tensors operator()(const graph::Iota& iota) const {
        const DType dtype = types[0].dtype;
        if (is_integer(dtype) && !types[0].is_empty()) {
            const Dim most = itemsize(dtype) < 8 ? Number::highest(dtype).as_int64() : max_elements;
            const Dim least =
                itemsize(dtype) < 8 || dtype == uint64 ? Number::lowest(dtype).as_int64() : -most;
            for (const Dim& end : {iota.start, iota.start + iota.step * (types[0].size() - 1)}) {
                if (exceeds(least, end) || exceeds(end, most))
                    fail<ValueError>("{}: {} does not fit {}; use a wider dtype", call.op(), end,
                                     dtype);
            }
        }
        return keep_unless_empty(primitive);
    }

    Tensors operator()(const graph::Reshape&) const {
        const Dim count = operands[0].count();
        if (exceeds(count, types[0].size()) || exceeds(types[0].size(), count)) {
            fail<ShapeError>("{}: the {} elements of shape {} do not make shape {}", call.op(),
                             count, format_shape(operands[0].dims()), format_shape(types[0].shape));
        }
        return keep_unless_empty(primitive);
    }

    Tensors operator()(const graph::Expand&) const {
        const bool repeats =
            !known_equal(operands[0].count(), checked_size(call.op(), types[0].shape));
        return keep_unless_empty(repeats ? primitive : graph::Reshape{});
    }

    Tensors operator()(const graph::Slice& view) const {
        require_inside(call, view, types[0].shape, operands[0].dims());
        return keep_unless_empty(primitive);
    }

    Tensors operator()(const graph::Pad& pad) const {
        return {add_pad(call, pad, operands, types[0].shape)};
    }

    Tensors operator()(const graph::Concat& concat) const {
        return {add_concat(call, operands, concat.axis)};
    }

    Tensors operator()(const graph::UpdateSlice& update) const {
        require_inside(call, update.region, operands[1].dims(), types[0].shape);
        return is_empty(operands[1]) ? head(operands, 1) : keep(primitive);
    }

    Tensors operator()(const graph::Gather& gather) const {
        require_indexable(gather.axis, gather.bad_index);
        return keep_unless_empty(primitive);
    }

    Tensors operator()(const graph::Scatter& scatter) const {
        require_indexable(scatter.axis, scatter.bad_index);
        return std::ranges::any_of(operands, is_empty) ? head(operands, 1) : keep(primitive);
    }

    Tensors operator()(const graph::Scan& scan) const {
        if (!known_equal(operands[0].dim(scan.axis), 1)) return keep_unless_empty(primitive);
        Tensors results;
        for (const Tensor& x : operands)
            results.push_back(call.cast(x, types[results.size()].dtype));
        return results;
    }

    Tensors operator()(const graph::Sort&) const {
        if (!known_equal(operands[0].dim(-1), 1)) return keep_unless_empty(primitive);
        return head(Tensors{operands[0], call.constant({int64}, types[0].shape, device)},
                    types.size());
    }

    Tensors operator()(const graph::Collective& collective) const {
        return {exchange_again(call, collective, operands[0])};
    }

    template <graph::Structured Kind>
    Tensors operator()(const Kind& kind) const {
        if constexpr (std::same_as<Kind, graph::ScanLoop>) {
            if (is_zero(kind.length))
                return joined(head(operands, kind.carried),
                              Sieve(tail(types, kind.carried)).restore(call, {}, device));
        }
        const Sieve sieve(types);
        if (sieve.keeps_nothing()) return sieve.restore(call, {}, device);
        if (!awaits_transform(operands)) return lower(call, kind, operands, types, device);
        return sieve.restore(call, sieve.keep(keep(primitive)), device);
    }

    Tensors operator()(const graph::Control&) const { return keep(primitive); }

    template <class Kind>
    Tensors operator()(const Kind&) const {
        return keep_unless_empty(primitive);
    }
};

}  // namespace

Tensors add_primitive(const Call& call, const graph::Primitive& primitive, const Tensors& operands,
                      const Types& types, Device device) {
    return std::visit(PrimitiveAdder{call, primitive, operands, types, device}, primitive);
}

}  // namespace fusile::transforms
