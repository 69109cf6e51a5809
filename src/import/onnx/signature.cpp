#include "import/onnx/signature.hpp"

#include <algorithm>
#include <ranges>

#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"

namespace fusile::onnx {

Signature::Signature(const Body& graph, const OnnxOptions& options)
    : graph_(graph), bounds_(options.dims) {
    for (const Port& input : graph.inputs) inputs_.push_back(spec_of(input));
    for (const auto& [name, bounds] : bounds_) {
        if (!sizes_.contains(name))
            fail<ValueError>("the model has no size named '{:.60}'; its sizes are {}", name,
                             sizes_.empty() ? "all fixed" : join(std::views::keys(sizes_), ", "));
    }
    for (const Port& output : graph.outputs) outputs_.push_back(spec_of(output));
}

Spec Signature::spec_of(const Port& port) {
    Spec spec{{}, ElementType::numbered(port.type).dtype, port.name};
    for (const Port::Extent& extent : port.shape.value_or(std::vector<Port::Extent>())) {
        const auto* number = std::get_if<std::int64_t>(&extent);
        const auto* name = std::get_if<std::string>(&extent);
        // Some writers mark an unknown extent with -1 or a question mark.
        const bool is_named = name != nullptr && !name->empty() && *name != "?";
        spec.shape.push_back(
            number != nullptr && *number >= 0
                ? *number
                : size_named(is_named ? *name
                                      : fmt::format("{}_{}", port.name, spec.shape.size())));
    }
    return spec;
}

Dim Signature::size_named(const std::string& name) {
    constexpr std::size_t max_length = 100;
    std::string& identifier = identifiers_[name];
    if (!identifier.empty()) return sizes_.at(identifier);
    for (const char c : name.substr(0, max_length)) {
        const bool is_kept = c != '_' && word_characters.find(c) != std::string_view::npos;
        if (is_kept || (!identifier.empty() && identifier.back() != '_'))
            identifier += is_kept ? c : '_';
    }
    if (!is_identifier(identifier) || is_reserved_in_c(identifier)) identifier.insert(0, "size_");
    if (sizes_.contains(identifier)) identifier += std::to_string(sizes_.size());
    while (sizes_.contains(identifier)) identifier += 'x';

    const DimBounds bounds = bounds_.contains(identifier) ? bounds_[identifier] : DimBounds();
    const Dim symbol(identifier, bounds);
    return sizes_[identifier] = bounds.max == bounds.min ? bounds.min : symbol;
}

void Signature::check(const std::vector<Tensor>& given) const {
    if (given.size() != inputs_.size())
        fail<ValueError>("graph: {} inputs were given, and it takes {}", given.size(),
                         inputs_.size());
    const auto fits = [&](const Dim& wanted, const Dim& extent) {
        if (!wanted.is_symbolic()) return wanted == extent;
        const auto [min, max] = wanted.bounds();
        return !bounds_.contains(to_string(wanted)) || (extent >= min && (!max || extent <= *max));
    };
    for (std::size_t i = 0; i < given.size(); ++i) {
        const auto& [shape, dtype, name] = inputs_[i];
        if (given[i].dtype() != dtype)
            fail<TypeError>("graph: '{:.60}' is {}, and needs {}; convert it with astype", name,
                            given[i].dtype(), dtype);
        if (graph_.inputs[i].shape && !std::ranges::equal(shape, given[i].dims(), fits))
            fail<ShapeError>("graph: '{:.60}' has shape {}, and needs {}{}", name,
                             format_shape(given[i].dims()), format_shape(shape),
                             shape.is_symbolic() && !bounds_.empty() ? " within its bounds" : "");
    }
}

}  // namespace fusile::onnx
