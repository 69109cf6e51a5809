// A node's inputs and attributes, as its op reads them. Each reading checks what a file could have
// got wrong.
#pragma once

#include "import/onnx/interpreter.hpp"

namespace fusile::onnx {

struct NodeCall {
    bool has(std::size_t input) const {
        return input < inputs.size() && inputs[input].is_present();
    }
    const Value& value(std::size_t input) const;
    Tensor operator[](std::size_t input) const { return value(input).tensor(); }
    std::optional<Tensor> optional(std::size_t input) const;
    /// With this many axes.
    Tensor with_ndim(std::size_t input, int ndim) const;
    bool wants(std::size_t output) const;

    // These need an input's elements on the host. Unless they are known, they run what is pending,
    // or throw Untraceable in a trace.
    std::vector<HostElement> elements(std::size_t input) const;
    Dims sizes(std::size_t input) const;
    Dim size(std::size_t input) const { return sizes(input).at(0); }
    double number(std::size_t input) const { return as_real(elements(input).at(0)); }
    /// Early opsets have an attribute where later ones have an input.
    std::optional<Dims> sizes(std::size_t input, std::string_view attribute) const;
    /// Throws Untraceable in a trace, for an op whose shapes depend on values.
    void require_values() const;

    // An attribute must be there unless it has a default.
    bool has(std::string_view name) const { return attributes.contains(name); }
    const Attribute& attribute(std::string_view name) const;
    std::int64_t integer(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
    std::int64_t positive(std::string_view name, std::optional<std::int64_t> otherwise = {}) const;
    bool flag(std::string_view name, bool otherwise = false) const;
    double real(std::string_view name, double otherwise) const;
    /// One of these texts. The first is the default.
    std::string_view choice(std::string_view name,
                            std::initializer_list<std::string_view> texts) const;
    /// So many, each from `least` to 2^31. By default they are all `least`.
    Shape integers(std::string_view name, std::size_t count, std::int64_t least) const;
    /// The attribute "axis", from 0 up to the number of axes, which by default is the first
    /// input's.
    int axis(std::int64_t otherwise, std::optional<int> ndim = {}) const;
    const Body& body(std::string_view name) const;

    const Node& node;
    const Attributes& attributes;
    const Values& inputs;
    const Scope& scope;
};

/// From 0 up to `ndim`.
int checked_axis(const Dim& axis, int ndim);
std::vector<int> checked_axes(const Dims& axes, int ndim);
/// `first`, and so on up to but without `end`.
std::vector<int> axes_between(int first, int end);

}  // namespace fusile::onnx
