#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

using graph::Merge;

Tensor gathered(const Call& call, const graph::Gather& gather, const Tensor& source,
                const Tensor& indices) {
    return call.add(gather, Tensors{source, indices}, {{source.dtype(), indices.dims()}});
}

// With one index for each line, such as a label, nothing accumulates, so a select that fuses will
// do. The index goes through a gather of the positions, which wraps a negative one and checks it.
Tensors gather_vjp(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const auto [axis, bad_index] = step.as<graph::Gather>();
    const Tensor& source = step.operands[0];
    const Tensor& indices = step.operands[1];
    if (!known_equal(indices.dim(axis), 1))
        return {scatter_values(call, {axis, Merge::add, bad_index}, call.constant_like(0, source),
                               indices, cotangents[0]),
                {}};
    const Tensor positions = call.positions(source, axis);
    const Tensor resolved =
        gathered(call, {0, bad_index}, reshape(positions, {-1}), reshape(indices, {-1}));
    return {where(positions == call.reshape(resolved, indices.dims()), cotangents[0], 0), {}};
}

// A source that the batch shares is not repeated, or its cotangent would be too.
Tensors batch_gather(Step& step) {
    const graph::Gather& gather = step.as<graph::Gather>();
    if (step.is_marked[0])
        return step.batched(graph::Gather{gather.axis + 1, gather.bad_index}, batches_of(step));
    const Tensor indices = moveaxis(step.operands[1], 0, gather.axis);
    Dims merged = step.types[0].shape;
    merged[gather.axis] *= step.batch_size();
    const Tensor taken =
        gathered(step.call, gather, step.operands[0], step.call.reshape(indices, merged));
    return {moveaxis(step.call.reshape(taken, indices.dims()), gather.axis, 0)};
}

// For each of a scatter's values, the element of `whole` that it goes to, or else 0.
Tensor at_targets(const Step& step, const Tensor& whole) {
    const graph::Scatter& scatter = step.as<graph::Scatter>();
    const Tensor& indices = step.operands[1];
    Tensor found = gathered(step.call, {scatter.axis, scatter.bad_index}, whole, indices);
    if (scatter.bad_index != graph::BadIndex::ignored) return found;
    const Dim& extent = whole.dim(scatter.axis);
    return where(is_signed_integer(indices.dtype()) ? indices >= -extent && indices < extent
                                                    : indices < extent,
                 found, 0);
}

/// Under `minimum` and `maximum`, those that equal the result share its derivative.
class ScatterWinners {
public:
    explicit ScatterWinners(Step& step)
        : step_(step),
          base_wins_(step.operands[0] == step.result()),
          value_wins_(step.operands[2] == at_targets(step, step.result())),
          counts_(maximum(add_up(step.call.constant_like(1, step.operands[0]),
                                 step.call.constant_like(1, step.operands[2])),
                          1)) {}

    Tensor jvp(const Tensors& tangents) const { return add_up(tangents[0], tangents[2]) / counts_; }

    Tensors vjp(const Tensor& cotangent) const {
        const Tensor share = cotangent / counts_;
        return {where(base_wins_, share, 0), {}, where(value_wins_, at_targets(step_, share), 0)};
    }

private:
    Tensor add_up(const Tensor& base, const Tensor& values) const {
        graph::Scatter adding = step_.as<graph::Scatter>();
        adding.merge = Merge::add;
        return scatter_values(step_.call, adding, where(base_wins_, base, 0), step_.operands[1],
                              where(value_wins_, values, 0));
    }

    const Step& step_;
    Tensor base_wins_;
    Tensor value_wins_;
    Tensor counts_;
};

bool picks_extremes(const Step& step) {
    const Merge merge = step.as<graph::Scatter>().merge;
    return merge == Merge::minimum || merge == Merge::maximum;
}

Tensors scatter_jvp(Step& step, const Tensors& tangents) {
    Tensors linear = or_zeros(step.call, tangents, step.operands);
    linear[1] = step.operands[1];
    return picks_extremes(step) ? Tensors{ScatterWinners(step).jvp(linear)} : step.on(linear);
}

Tensors scatter_vjp(Step& step, const Tensors& cotangents) {
    const Tensor& cotangent = cotangents[0];
    if (picks_extremes(step)) return ScatterWinners(step).vjp(cotangent);
    const bool adds = step.as<graph::Scatter>().merge == Merge::add;
    return {adds ? cotangent
                 : step.on({cotangent, step.operands[1],
                            step.call.constant_like(0, step.operands[2])})[0],
            {},
            at_targets(step, cotangent)};
}

Tensors batch_scatter(Step& step) {
    graph::Scatter scatter = step.as<graph::Scatter>();
    ++scatter.axis;
    return step.batched(scatter, batches_of(step));
}

Tensors update_slice_jvp(Step& step, const Tensors& tangents) {
    return step.on(or_zeros(step.call, tangents, step.operands));
}

Tensors update_slice_vjp(Step& step, const Tensors& cotangents) {
    const graph::UpdateSlice& update = step.as<graph::UpdateSlice>();
    const Tensor& values = step.operands[1];
    return {step.on({cotangents[0], step.call.constant_like(0, values)})[0],
            step.call.add(update.region, cotangents, {type_of(values)})};
}

Tensors batch_update_slice(Step& step) {
    const graph::UpdateSlice& update = step.as<graph::UpdateSlice>();
    return step.batched(graph::UpdateSlice{with_batch_axis(update.region)}, batches_of(step));
}

}  // namespace

const Rules gather_rules{jvp_of_linear, gather_vjp, batch_gather};
const Rules scatter_rules{scatter_jvp, scatter_vjp, batch_scatter};
const Rules update_slice_rules{update_slice_jvp, update_slice_vjp, batch_update_slice};

}  // namespace fusile::transforms
