// Ops by name, on values whose types are known only at run time: what a binding to another language
// calls. <fusile/fusile.hpp> does not include this.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::dynamic {

struct Any;
using List = std::vector<Any>;
using Named = std::vector<std::pair<std::string, Any>>;

/// An empty optional is `std::monostate`, an enumerator is its name, and a struct is Named or a
/// List of its fields. A dtype or a device may be its name too, and the ellipsis is "...".
struct Any : std::variant<std::monostate, Scalar, std::string, Tensor, DType, Device, List, Named> {
    using variant::variant;
};

/// Calls the C++ op of this name: "sum", "nn.linear", "random.normal", "fft.rfft". The arguments
/// are its own, in order, but the fields of its options struct and its `device` are keywords.
/// A struct of results comes as a List.
Any call(std::string_view op, const List& arguments, const Named& keywords = {},
         CallSite site = CallSite::current());

/// In alphabetical order. Each ends in a null character, and lasts as long as the program.
std::vector<std::string_view> op_names();

}  // namespace fusile::dynamic
