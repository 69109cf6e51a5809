#include "graph/ir/composite.hpp"

#include <algorithm>

#include "base/types/error.hpp"

namespace fusile::graph {
namespace {

// It is filled while the library loads, and only read afterwards.
std::vector<const CompositeOp*>& defined_ops() {
    static auto& ops = *new std::vector<const CompositeOp*>;
    return ops;
}

std::size_t place_of(const CompositeOp& op, std::string_view attribute) {
    return std::ranges::find(op.attributes, attribute, &CompositeOp::Parameter::name) -
           op.attributes.begin();
}

}  // namespace

const Attribute& Composite::attribute(std::string_view name) const {
    const std::size_t place = place_of(*op, name);
    expect(place < attributes.size(), "a composite op lacks an attribute");
    return attributes[place];
}

const CompositeOp& define_composite(CompositeOp op) {
    return *defined_ops().emplace_back(new CompositeOp(std::move(op)));
}

const std::vector<const CompositeOp*>& composite_ops() { return defined_ops(); }

Composite make_composite(std::string_view name, const NamedAttributes& attributes) {
    const auto found = std::ranges::find(defined_ops(), name, &CompositeOp::name);
    if (found == defined_ops().end()) fail<ValueError>("there is no op '{:.60}'", name);
    Composite composite{*found};
    for (const auto& parameter : composite.op->attributes)
        composite.attributes.push_back(parameter.default_value);
    for (const auto& [key, value] : attributes) {
        const std::size_t place = place_of(*composite.op, key);
        if (place == composite.attributes.size())
            fail<ValueError>("{} has no attribute '{:.60}'", name, key);
        if (value.index() != composite.attributes[place].index())
            fail<ValueError>("{}: the attribute '{}' has the wrong type", name, key);
        composite.attributes[place] = value;
    }
    return composite;
}

}  // namespace fusile::graph
