#include <fusile/elementwise.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "transforms/rules/rules.hpp"

namespace fusile::transforms {
namespace {

using graph::Merge;

Tensor gathered(const Call& call, const graph::Gather& gather, const Tensor& source,
                const Tensor& indices) {
    return call.add(gather, Tensors{source, indices}, {{source.dtype(), indices.shape()}});
}

// With one index for each line, as a label is, nothing adds up, and a choice fuses. The index goes
// through a gather of the positions, which counts it from the end and checks it.
Tensors pull_gather(Step& step, const Tensors& cotangents) {
    const Call& call = step.call;
    const auto [axis, bad_index] = step.as<graph::Gather>();
    const Tensor& source = step.operands[0];
    const Tensor& indices = step.operands[1];
    if (indices.shape(axis) > 1)
        return {scatter_values(call, {axis, Merge::add, bad_index}, call.constant_like(0, source),
                               indices, cotangents[0]),
                {}};
    const Tensor positions = call.positions(source, axis);
    const Tensor resolved =
        gathered(call, {0, bad_index}, reshape(positions, {-1}), reshape(indices, {-1}));
    return {where(positions == call.reshape(resolved, indices.shape()), cotangents[0], 0), {}};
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
    return {moveaxis(step.call.reshape(taken, indices.shape()), gather.axis, 0)};
}

// For each of a scatter's values, the element of `whole` that it goes to, or else 0.
Tensor at_targets(const Step& step, const Tensor& whole) {
    const graph::Scatter& scatter = step.as<graph::Scatter>();
    const Tensor& indices = step.operands[1];
    Tensor found = gathered(step.call, {scatter.axis, scatter.bad_index}, whole, indices);
    if (scatter.bad_index != graph::BadIndex::ignored) return found;
    const std::int64_t extent = whole.shape(scatter.axis);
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

    Tensor push(const Tensors& tangents) const {
        return add_up(tangents[0], tangents[2]) / counts_;
    }

    Tensors pull(const Tensor& cotangent) const {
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

Tensors push_scatter(Step& step, const Tensors& tangents) {
    Tensors linear = or_zeros(step.call, tangents, step.operands);
    linear[1] = step.operands[1];
    return picks_extremes(step) ? Tensors{ScatterWinners(step).push(linear)} : step.on(linear);
}

Tensors pull_scatter(Step& step, const Tensors& cotangents) {
    const Tensor& cotangent = cotangents[0];
    if (picks_extremes(step)) return ScatterWinners(step).pull(cotangent);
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

Tensors push_overwrite(Step& step, const Tensors& tangents) {
    if (step.as<graph::UpdateSlice>().was_empty && !tangents[1].has_value()) return {tangents[0]};
    return step.on(or_zeros(step.call, tangents, step.operands));
}

Tensors pull_overwrite(Step& step, const Tensors& cotangents) {
    const graph::UpdateSlice& overwrite = step.as<graph::UpdateSlice>();
    const Tensor& values = step.operands[1];
    return {overwrite.was_empty ? cotangents[0]
                                : step.on({cotangents[0], step.call.constant_like(0, values)})[0],
            step.call.add(overwrite.region, cotangents, {type_of(values)})};
}

Tensors batch_overwrite(Step& step) {
    const graph::UpdateSlice& overwrite = step.as<graph::UpdateSlice>();
    return step.batched(graph::UpdateSlice{with_batch_axis(overwrite.region), overwrite.was_empty},
                        batches_of(step));
}

}  // namespace

const Rules gather_rules{push_first, pull_gather, batch_gather};
const Rules scatter_rules{push_scatter, pull_scatter, batch_scatter};
const Rules overwrite_rules{push_overwrite, pull_overwrite, batch_overwrite};

}  // namespace fusile::transforms
