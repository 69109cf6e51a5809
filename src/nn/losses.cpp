#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>

#include "nn/operands.hpp"

namespace fusile::nn {

Tensor cross_entropy(const Operand& logits, const Operand& targets, CrossEntropyOptions options) {
    const Call call("cross_entropy", logits);
    const WideFloats wide(call, logits);
    const Tensor& wanted = targets.tensor(call.op());
    require_ndim(call, wide.values, 1);
    require_share(call, "label_smoothing", options.label_smoothing);
    const bool has_labels = !is_float(wanted.dtype());
    const Shape& shape = wide.values.shape();
    if (wanted.shape() != Shape(shape.begin(), shape.end() - (has_labels ? 1 : 0))) {
        fail<ShapeError>(
            "cross_entropy: the logits have shape {} and the targets {}; labels lack the last "
            "axis, and chances have it",
            format_shape(shape), format_shape(wanted.shape()));
    }
    if (options.ignore_index && !has_labels)
        throw ValueError("cross_entropy: ignore_index needs integer labels");

    const Tensor logs = log_softmax(wide.values, -1);
    const Tensor counts =
        options.ignore_index ? astype(wanted, int64) != *options.ignore_index : Tensor();
    const Tensor labels = options.ignore_index ? where(counts, wanted, 0) : wanted;
    // A class that is masked out has a log of minus infinity, and no chance.
    Tensor losses =
        has_labels ? -squeeze(take_along_axis(logs, expand_dims(labels, -1), -1), -1)
                   : -sum(call.apply(ir::Op::scale, {call.cast(wanted, logs.dtype()), logs}), -1);
    if (const double share = options.label_smoothing; share > 0)
        losses = (1 - share) * losses - share * mean(logs, -1);
    if (options.ignore_index) losses = where(counts, losses, 0);

    if (options.reduction == LossReduction::none) return wide.finish(losses);
    if (options.reduction == LossReduction::sum) return wide.finish(sum(losses));
    return wide.finish(options.ignore_index ? sum(losses) / sum(astype(counts, losses.dtype()))
                                            : mean(losses));
}

}  // namespace fusile::nn
