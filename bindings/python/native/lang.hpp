// What the parts of the module that trace users' scalar functions and kernels share.

#pragma once

#include <fusile/lang/trace.hpp>

#include "native.hpp"

namespace fusile::python {

/// A shared handle, since nanobind copies where nothing may throw, and copying the value can.
class Traced {
public:
    explicit Traced(detail::Id id) : value_(std::make_shared<detail::Traced>(id)) {}

    detail::Id get() const { return value_->get(); }
    void assign(const Traced& other) const { *value_ = *other.value_; }

private:
    std::shared_ptr<detail::Traced> value_;
};

using Scalars = std::vector<Traced>;

std::vector<detail::Id> ids_of(const Scalars& values);
Scalars scalars_of(const std::vector<detail::Id>& ids);

/// Whether an op is given a value of the kernel language, and not just arrays and numbers.
bool has_traced_values(const nb::args& operands);
nb::object call_on_traced_values(std::string_view op, const nb::args& operands,
                                 const nb::kwargs& options);

/// Makes a second module, `fusile._lang`, which can be imported once this one has been.
void define_lang();
void define_lambdas(nb::module_& lang);
void define_launches(nb::module_& lang);

}  // namespace fusile::python
