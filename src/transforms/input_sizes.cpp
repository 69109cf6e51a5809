#include "transforms/input_sizes.hpp"

#include "base/sizes/substitution.hpp"
#include "base/types/error.hpp"

namespace fusile::transforms {
namespace {

const std::string& name_of(const Dim& symbol) { return sizes::as_symbol(symbol)->name; }

}  // namespace

InputSizes::InputSizes(const Call& call, std::vector<Spec> inputs) : inputs_(std::move(inputs)) {
    for (const Spec& spec : inputs_) {
        for (const Dim& extent : spec.shape) sizes::collect_symbols(extent, symbols_);
    }
    for (const Dim& symbol : symbols_) {
        if (std::ranges::count(symbols_, name_of(symbol), name_of) > 1)
            fail<ShapeError>("{}: two sizes with different bounds are both named {}", call.op(),
                             symbol);
        const std::optional<Source> source = find_source(symbol);
        if (!source) {
            fail<ShapeError>(
                "{0}: no input tells the value of {1}; give one an axis of extent {1}, or of a "
                "constant times {1} plus another",
                call.op(), symbol);
        }
        sources_.push_back(*source);
    }
}

std::optional<InputSizes::Source> InputSizes::find_source(const Dim& symbol) const {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
        for (std::size_t axis = 0; axis < inputs_[input].shape.size(); ++axis) {
            const Dim& extent = inputs_[input].shape[axis];
            if (!extent.is_symbolic()) continue;
            const std::int64_t scale = sizes::terms_of(extent)[0].coefficient;
            const Dim offset = extent - scale * symbol;
            if (!offset.is_symbolic()) return Source{input, axis, scale, offset.value()};
        }
    }
    return std::nullopt;
}

void InputSizes::require_known(const Call& call, const Dim& size) const {
    if (!size.is_symbolic()) return;
    std::vector<Dim> all = symbols_;
    sizes::collect_symbols(size, all);
    if (all.size() > symbols_.size())
        fail<ShapeError>(
            "{}: the function uses a size named {} that no input has; take it from x.dim(axis)",
            call.op(), all.back());
}

Dims InputSizes::read(const Call& call, std::span<const Tensor> inputs) const {
    if (inputs.size() != inputs_.size())
        fail<ValueError>("{}: {} inputs were given, and it takes {}", call.op(), inputs.size(),
                         inputs_.size());
    const auto refuse_shape = [&](std::size_t i, const std::string& detail) {
        fail<ShapeError>("{}: '{:.60}' has shape {}, and needs {}{}", call.op(), inputs_[i].name,
                         format_shape(inputs[i].dims()), format_shape(inputs_[i].shape), detail);
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].dims().size() != inputs_[i].shape.size()) refuse_shape(i, "");
        if (inputs[i].dtype() == inputs_[i].dtype) continue;
        fail<TypeError>("{}: '{:.60}' is {}, and needs {}; convert it with astype", call.op(),
                        inputs_[i].name, inputs[i].dtype(), inputs_[i].dtype);
    }

    Dims values;
    for (const auto& [input, axis, scale, offset] : sources_) {
        const Dim& symbol = symbols_[values.size()];
        const Dim& value = values.emplace_back((inputs[input].dims()[axis] - offset) / scale);
        const auto [min, max] = symbol.bounds();
        if (value < min) refuse_shape(input, fmt::format(" with {} at least {}", symbol, min));
        if (max && value > *max)
            refuse_shape(input, fmt::format(" with {} at most {}", symbol, *max));
    }
    sizes::Substitution sizes(symbols_, values);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const auto is_met = [&](const Dim& wanted, const Dim& given) {
            return sizes(wanted) == given;
        };
        if (!std::ranges::equal(inputs_[i].shape, inputs[i].dims(), is_met))
            refuse_shape(i, inputs_[i].shape.is_symbolic()
                                ? ", which here is " + format_shape(sizes(inputs_[i].shape))
                                : "");
    }
    return values;
}

}  // namespace fusile::transforms
