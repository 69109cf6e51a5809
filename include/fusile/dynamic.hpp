// Ops by name, on values whose types are known only at run time: what a binding to another language
// calls. <fusile/fusile.hpp> does not include this.

#pragma once

#include <cstdint>
#include <optional>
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
/// List of its fields. A dtype or a device may be its name too, and the ellipsis is "...". A Dim
/// is symbolic, since any other size is a Scalar.
struct Any
    : std::variant<std::monostate, Scalar, std::string, Tensor, DType, Device, List, Named, Dim> {
    using variant::variant;
};

inline Any from_size(const Dim& size) {
    return size.is_symbolic() ? Any(size) : Scalar(size.value());
}

/// Calls the C++ op of this name: "sum", "nn.linear", "random.normal", "fft.rfft". The arguments
/// are its own, in order, but the fields of its options struct and its `device` are keywords.
/// A struct of results comes as a List.
Any call(std::string_view op, const List& arguments, const Named& keywords = {},
         CallSite site = CallSite::current());

/// In alphabetical order. Each ends in a null character, and lasts as long as the program.
std::vector<std::string_view> op_names();

/// How a language with named parameters lets its users pass one.
enum class Passing : std::uint8_t { by_position, either, by_name, variadic };

struct Parameter {
    std::string name;
    /// In the notation of Python's annotations, as "Sequence[Array]" or "int | None".
    std::string type;
    std::optional<Any> default_value = {};
    Passing passing = Passing::either;
    /// Whether `call` takes it among the keywords, and not among the arguments.
    bool is_keyword = false;
};

/// What a language with mutable arrays needs to know of an op.
enum class OpKind : std::uint8_t {
    plain,
    elementwise,     ///< its operands promote, and any of them may be a number
    view,            ///< its results are made of elements of its first argument
    read_only_view,  ///< likewise, but a write to them would be ambiguous
};

struct OpDescription {
    std::vector<Parameter> parameters;
    /// A type, or a struct with its fields, as "Qr(Q, R)".
    std::string result;
    std::string_view summary = {};
    OpKind kind = OpKind::plain;
};

/// All that a binding needs to give the op a function of its own.
OpDescription describe(std::string_view op);

}  // namespace fusile::dynamic
