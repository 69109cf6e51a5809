#include "import/onnx/node_call.hpp"

#include <algorithm>
#include <numeric>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"

namespace fusile::onnx {
namespace {

constexpr std::int64_t max_attribute = std::int64_t{1} << 31;
// Nothing that gives sizes, axes or scales is so long.
constexpr std::int64_t max_read_elements = 1 << 20;

void require_within(std::string_view name, std::int64_t value, std::int64_t least) {
    if (value < least || value > max_attribute)
        fail<ValueError>("its attribute '{}' has {}; use {} to 2^31", name, value, least);
}

}  // namespace

const Value& NodeCall::value(std::size_t input) const {
    if (!has(input)) fail<ValueError>("it lacks its input {}", input + 1);
    return inputs[input];
}

std::optional<Tensor> NodeCall::optional(std::size_t input) const {
    return has(input) ? std::optional((*this)[input]) : std::nullopt;
}

Tensor NodeCall::with_ndim(std::size_t input, int ndim) const {
    Tensor x = (*this)[input];
    if (x.ndim() != ndim)
        fail<ShapeError>("its input {} has shape {}, and needs {} axes", input + 1,
                         format_shape(x.dims()), ndim);
    return x;
}

bool NodeCall::wants(std::size_t output) const {
    return output < node.outputs.size() && !node.outputs[output].empty();
}

std::vector<HostElement> NodeCall::elements(std::size_t input) const {
    if (const HostArray* known = value(input).known()) return known->elements;
    const Tensor x = (*this)[input];
    if (is_complex(x.dtype()) || exceeds(x.count(), max_read_elements))
        fail<TypeError>("its input {} must be a few real numbers", input + 1);
    try {
        return HostArray::from_bytes(x.to_bytes(), x.dtype(), x.shape()).elements;
    } catch (const ValueError&) {
        fail<Untraceable>("it needs the values of '{:.100}'", node.inputs[input]);
    }
}

Dims NodeCall::sizes(std::size_t input) const {
    Dims all;
    for (const HostElement& element : elements(input)) all.push_back(as_size(element));
    return all;
}

std::optional<Dims> NodeCall::sizes(std::size_t input, std::string_view attribute) const {
    if (has(attribute)) return this->attribute(attribute).integers;
    return has(input) ? std::optional(sizes(input)) : std::nullopt;
}

void NodeCall::require_values() const {
    if (scope.run().is_tracing()) throw Untraceable("the shape of its result depends on values");
}

const Attribute& NodeCall::attribute(std::string_view name) const {
    const auto found = attributes.find(name);
    if (found == attributes.end()) fail<ValueError>("it lacks its attribute '{}'", name);
    return found->second;
}

std::int64_t NodeCall::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
    if (otherwise && !has(name)) return *otherwise;
    const Shape& given = attribute(name).integers;
    if (given.size() != 1) fail<ValueError>("its attribute '{}' must be one integer", name);
    return given[0];
}

std::int64_t NodeCall::positive(std::string_view name,
                                std::optional<std::int64_t> otherwise) const {
    const std::int64_t value = integer(name, otherwise);
    require_within(name, value, 1);
    return value;
}

bool NodeCall::flag(std::string_view name, bool otherwise) const {
    return has(name) ? integer(name) != 0 : otherwise;
}

double NodeCall::real(std::string_view name, double otherwise) const {
    if (!has(name)) return otherwise;
    const std::vector<float>& given = attribute(name).reals;
    if (given.size() != 1) fail<ValueError>("its attribute '{}' must be one float", name);
    return given[0];
}

std::string_view NodeCall::choice(std::string_view name,
                                  std::initializer_list<std::string_view> texts) const {
    const std::string given = has(name) ? join(attribute(name).texts, ",") : "";
    const auto* found = given.empty() ? texts.begin() : std::ranges::find(texts, given);
    if (found == texts.end())
        fail<ValueError>("Fusile lacks its {} '{:.60}', and has {}", name, given,
                         join(texts, ", "));
    return *found;
}

Shape NodeCall::integers(std::string_view name, std::size_t count, std::int64_t least) const {
    if (!has(name) || attribute(name).integers.empty()) return Shape(count, least);
    const Shape& given = attribute(name).integers;
    if (given.size() != count)
        fail<ShapeError>("its attribute '{}' has {} numbers, and needs {}", name, given.size(),
                         count);
    for (const std::int64_t value : given) require_within(name, value, least);
    return given;
}

int NodeCall::axis(std::int64_t otherwise, std::optional<int> ndim) const {
    return checked_axis(integer("axis", otherwise), ndim ? *ndim : value(0).ndim());
}

const Body& NodeCall::body(std::string_view name) const {
    const Body* graph = attribute(name).graph.get();
    if (graph == nullptr) fail<ValueError>("its attribute '{}' must be a graph", name);
    return *graph;
}

int checked_axis(const Dim& axis, int ndim) {
    const std::int64_t given = axis.value();
    if (given < -ndim || given >= ndim) fail<ShapeError>("{} axes have no axis {}", ndim, given);
    return static_cast<int>(given < 0 ? given + ndim : given);
}

std::vector<int> checked_axes(const Dims& axes, int ndim) {
    std::vector<int> all;
    for (const Dim& given : axes) {
        const int axis = checked_axis(given, ndim);
        if (std::ranges::count(all, axis) > 0) fail<ShapeError>("it names axis {} twice", axis);
        all.push_back(axis);
    }
    return all;
}

std::vector<int> axes_between(int first, int end) {
    std::vector<int> axes(std::max(end - first, 0));
    std::iota(axes.begin(), axes.end(), first);
    return axes;
}

}  // namespace fusile::onnx
