#include <fusile/elementwise.hpp>
#include <fusile/math.hpp>
#include <fusile/nn.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "ops/gathering.hpp"
#include "ops/nn/operands.hpp"
#include "ops/table/op.hpp"

namespace fusile::nn {
namespace {

constexpr std::int64_t default_ignore_index = -100;  // PyTorch's

}  // namespace

Tensor cross_entropy(const Operand& logits, const Operand& targets, CrossEntropyOptions options) {
    const Call call("cross_entropy", logits);
    const WideFloats wide(call, logits);
    const Tensor& wanted = targets.tensor(call.op());
    require_ndim(call, wide.values, 1);
    require_share(call, "label_smoothing", options.label_smoothing);
    const bool has_labels = !is_float(wanted.dtype());
    const Dims& shape = wide.values.dims();
    if (wanted.dims() != Dims(shape.begin(), shape.end() - (has_labels ? 1 : 0))) {
        fail<ShapeError>(
            "cross_entropy: the logits have shape {} and the targets {}; labels lack the last "
            "axis, and chances have it",
            format_shape(shape), format_shape(wanted.dims()));
    }
    if (options.ignore_index && !has_labels)
        throw ValueError("cross_entropy: ignore_index needs integer labels");

    const Tensor logs = log_softmax(wide.values, -1);
    const Tensor counts =
        has_labels ? astype(wanted, int64) != options.ignore_index.value_or(default_ignore_index)
                   : Tensor();
    const auto log_of_label = [&] {
        const Tensor labels = where(counts, wanted, false);
        return squeeze(take_from_lines_by_label(call, logs, expand_dims(labels, -1)), -1);
    };
    // A class that is masked out has a log of minus infinity, and no chance.
    Tensor losses =
        has_labels ? -log_of_label()
                   : -sum(call.apply(ir::Op::scale, {call.cast(wanted, logs.dtype()), logs}), -1);
    if (const double share = options.label_smoothing; share > 0)
        losses = (1 - share) * losses - share * mean(logs, -1);
    if (has_labels) losses = where(counts, losses, 0);

    if (options.reduction == LossReduction::none) return wide.finish(losses);
    if (options.reduction == LossReduction::sum) return wide.finish(sum(losses));
    return wide.finish(has_labels ? sum(losses) / sum(astype(counts, losses.dtype()))
                                  : mean(losses));
}

FUSILE_ENUMERATORS(LossReduction, mean, sum, none)
FUSILE_FIELDS(CrossEntropyOptions, reduction, label_smoothing, ignore_index)

FUSILE_OP(nn::cross_entropy, "logits, targets",
          "The loss for integer labels or for chances. The classes are the last axis.");

}  // namespace fusile::nn
