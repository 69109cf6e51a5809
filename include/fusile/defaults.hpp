#pragma once

#include <optional>

#include <fusile/device.hpp>
#include <fusile/dtype.hpp>

namespace fusile {

/// What is left empty stays as it is.
struct Defaults {
    /// Where new tensors go.
    std::optional<Device> device = {};
    /// float32 or float64: what ops give wherever their documentation says float32 by default.
    std::optional<DType> float_dtype = {};
};

/// Changes this thread's defaults while it lives:
/// `fu::DefaultsScope scope({.float_dtype = fu::float64});`
class DefaultsScope {
public:
    explicit DefaultsScope(const Defaults& defaults);
    ~DefaultsScope();
    DefaultsScope(const DefaultsScope&) = delete;
    DefaultsScope& operator=(const DefaultsScope&) = delete;

private:
    Defaults outer_;
};

/// float32, unless a DefaultsScope says otherwise.
DType default_float();

}  // namespace fusile
