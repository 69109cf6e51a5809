#include "ops/table/reading.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "base/types/number.hpp"
#include "base/types/overloaded.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"

namespace fusile::dynamic {
namespace {

std::string in_words(const Any& value) {
    return std::visit(
        Overloaded{[](std::monostate) { return std::string("nothing"); },
                   [](Scalar x) {
                       return is_complex(x.dtype()) ? "a complex number"
                                                    : to_string(Number::from(x, x.dtype()));
                   },
                   [](const std::string& text) { return fmt::format("'{:.40}'", text); },
                   [](const Tensor& x) { return "a tensor of shape " + format_shape(x.shape()); },
                   [](const Dim& size) { return "the size " + to_string(size); },
                   [](DType dtype) { return fmt::format("the dtype {}", dtype); },
                   [](Device device) { return "the device " + device.name(); },
                   [](const auto& items) { return fmt::format("{} values", items.size()); }},
        static_cast<const Any::variant&>(value));
}

// A tensor without axes will do for a number, and is then evaluated.
std::optional<Scalar> number_in(const Given& given) {
    if (const auto* number = given.as<Scalar>()) return *number;
    if (const auto* size = given.as<Dim>()) return size->value();
    const auto* x = given.as<Tensor>();
    if (x == nullptr || x->ndim() != 0) return std::nullopt;
    if (is_complex(x->dtype())) return x->item<std::complex<double>>();
    if (is_float(x->dtype())) return x->item<double>();
    if (x->dtype() == bool_) return x->item<bool>();
    return x->dtype() == uint64 ? Scalar(x->item<std::uint64_t>()) : x->item<std::int64_t>();
}

template <class T>
T read_integer(const Given& given) {
    const auto number = number_in(given);
    if (!number || !is_integer(number->dtype())) given.refuse("an integer");
    if (!fits(*number, dtype_of<T>)) given.refuse(fmt::format("an {}", dtype_of<T>), true);
    return static_cast<T>(number->bits());
}

}  // namespace

void Given::refuse(std::string_view wanted, bool has_right_type) const {
    const std::string message = fmt::format(
        "{}: {} needs {}, not {}", op,
        keyword.empty() ? fmt::format("argument {}", position) : keyword, wanted, in_words(value));
    if (has_right_type) throw ValueError(message);
    throw TypeError(message);
}

std::vector<std::string_view> words_of(std::string_view list) {
    std::vector<std::string_view> words;
    while (!list.empty()) {
        words.push_back(list.substr(0, list.find(", ")));
        list.remove_prefix(std::min(list.size(), words.back().size() + 2));
    }
    return words;
}

std::optional<int> place_among(std::string_view names, std::string_view word) {
    for (int place = 0;; ++place) {
        const std::size_t end = names.find(", ");
        if (names.substr(0, end) == word) return place;
        if (end == std::string_view::npos) return std::nullopt;
        names.remove_prefix(end + 2);
    }
}

void refuse_keyword(const char* op, std::string_view keyword, std::string_view names) {
    fail<TypeError>("{}: there is no option '{}'; it has {}", op, keyword,
                    names.empty() ? "none" : names);
}

bool read(const Given& given, As<bool>) {
    const auto number = number_in(given);
    if (!number || is_inexact(number->dtype())) given.refuse("true or false");
    return number->bits() != 0;
}

int read(const Given& given, As<int>) { return read_integer<int>(given); }

std::int64_t read(const Given& given, As<std::int64_t>) {
    return read_integer<std::int64_t>(given);
}

std::uint64_t read(const Given& given, As<std::uint64_t>) {
    return read_integer<std::uint64_t>(given);
}

Dim read(const Given& given, As<Dim>) {
    const auto* size = given.as<Dim>();
    return size != nullptr ? *size : read_integer<std::int64_t>(given);
}

Dims read(const Given& given, As<Dims>) { return read(given, As<std::vector<Dim>>()); }

double read(const Given& given, As<double>) {
    const auto number = number_in(given);
    if (!number || is_complex(number->dtype())) given.refuse("a real number");
    return Number::from(*number, float64).as_double();
}

Scalar read(const Given& given, As<Scalar>) {
    const auto number = number_in(given);
    if (!number) given.refuse("a number");
    return *number;
}

const std::string& read(const Given& given, As<std::string>) {
    return given.require<std::string>("text");
}

std::string_view read(const Given& given, As<std::string_view>) {
    return read(given, As<std::string>());
}

std::filesystem::path read(const Given& given, As<std::filesystem::path>) {
    const auto& text = given.require<std::string>("a path");
    if (text.find('\0') != std::string::npos) given.refuse("a path with no null character", true);
    return text;
}

DType read(const Given& given, As<DType>) {
    if (given.is_none()) return default_float();
    const auto* name = given.as<std::string>();
    if (name == nullptr) return given.require<DType>("a dtype");
    const auto* found =
        std::ranges::find(all_dtypes, *name, [](DType dtype) { return to_string(dtype); });
    if (found == all_dtypes.end()) given.refuse("one of " + join(all_dtypes, ", "));
    return *found;
}

Device read(const Given& given, As<Device>) {
    if (given.is_none()) return default_device();
    const auto* name = given.as<std::string>();
    return name != nullptr ? Device(*name) : given.require<Device>("a device");
}

const Tensor& read(const Given& given, As<Tensor>) { return given.require<Tensor>("a tensor"); }

Operand read(const Given& given, As<Operand>) {
    if (const auto* number = given.as<Scalar>()) return *number;
    if (const auto* size = given.as<Dim>()) return *size;
    return given.require<Tensor>("a tensor or a number");
}

Axes read(const Given& given, As<Axes>) {
    return given.is_none() ? Axes() : Axes(read(given, As<std::vector<int>>()));
}

Size2d read(const Given& given, As<Size2d>) {
    const Shape sizes = read(given, As<Shape>());
    if (sizes.empty() || sizes.size() > 2) given.refuse("one integer or two", true);
    return {sizes.front(), sizes.back()};
}

Size3d read(const Given& given, As<Size3d>) {
    const Shape sizes = read(given, As<Shape>());
    if (sizes.size() != 1 && sizes.size() != 3) given.refuse("one integer or three", true);
    return {sizes.front(), sizes[sizes.size() / 2], sizes.back()};
}

Position read(const Given& given, As<Position>) {
    if (const auto* x = given.as<Tensor>()) return *x;
    return read(given, As<Dim>());
}

Subscript read(const Given& given, As<Subscript>) {
    if (const auto* size = given.as<Dim>()) return *size;
    if (given.is_none()) return newaxis;
    if (const auto* x = given.as<Tensor>()) return *x;
    if (given.as<List>() != nullptr || given.as<Named>() != nullptr)
        return read(given, As<Slice>());
    if (const auto* text = given.as<std::string>(); text != nullptr && *text == "...")
        return ellipsis;
    if (const auto* number = given.as<Scalar>();
        number != nullptr && is_integer(number->dtype()) && fits(*number, int64))
        return static_cast<std::int64_t>(number->bits());
    fail<IndexError>("{}: {} is no index; use integers, slices, new axes, an ellipsis or tensors",
                     given.op, in_words(given.value));
}

RealOrTensor read(const Given& given, As<RealOrTensor>) {
    if (const auto* tensor = given.as<Tensor>()) return *tensor;
    return read(given, As<double>());
}

}  // namespace fusile::dynamic
