// The types of an op's parameters and result, as `dynamic::describe` spells them.

#pragma once

#include "ops/table/reading.hpp"

namespace fusile::dynamic {

inline std::string annotation(As<void>) { return "None"; }
inline std::string annotation(As<bool>) { return "bool"; }
inline std::string annotation(As<double>) { return "float"; }
inline std::string annotation(As<Scalar>) { return "complex"; }
inline std::string annotation(As<std::string>) { return "str"; }
inline std::string annotation(As<std::string_view>) { return "str"; }
inline std::string annotation(As<std::filesystem::path>) { return "PathLike"; }
inline std::string annotation(As<DType>) { return "DTypeLike"; }
inline std::string annotation(As<Tensor>) { return "Array"; }
inline std::string annotation(As<Operand>) { return "Operand"; }
inline std::string annotation(As<Dim>) { return "Size"; }
inline std::string annotation(As<Dims>) { return "Sizes"; }
inline std::string annotation(As<std::vector<Dim>>) { return "Sizes"; }
inline std::string annotation(As<Position>) { return "Size | Array"; }
inline std::string annotation(As<Axis>) { return "int"; }
inline std::string annotation(As<Axes>) { return "Axes"; }
inline std::string annotation(As<Size2d>) { return "Ints"; }
inline std::string annotation(As<Size3d>) { return "Ints"; }
inline std::string annotation(As<Slice>) { return "slice"; }
inline std::string annotation(As<std::monostate>) { return "None"; }

std::string choice_among(std::string_view names);

template <class T>
std::string annotation(As<T>) {
    if constexpr (std::is_integral_v<T>) {
        return "int";
    } else if constexpr (std::is_enum_v<T>) {
        return choice_among(names_of(T()));
    } else {
        return "Any";  // the op's signature may say more
    }
}

template <class T>
std::string annotation(As<std::vector<T>>) {
    return std::is_integral_v<T> ? "Ints" : "Sequence[" + annotation(As<T>()) + ']';
}

template <class T>
std::string annotation(As<std::map<std::string, T>>) {
    return "dict[str, " + annotation(As<T>()) + ']';
}

template <class T>
std::string annotation(As<std::optional<T>>) {
    return annotation(As<T>()) + " | None";
}

template <class First, class... Rest>
std::string annotation(As<std::variant<First, Rest...>>) {
    return (annotation(As<First>()) + ... + (" | " + annotation(As<Rest>())));
}

/// An option's default as a caller would give it. None, which leaves an option as it is, stands for
/// a dtype, whose default depends on the caller's settings.
template <class T>
Any as_default(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::same_as<T, Scalar>) {
        return Scalar(value);
    } else if constexpr (std::same_as<T, Dim>) {
        return from_size(value);
    } else if constexpr (std::same_as<T, Size2d> || std::same_as<T, Size3d>) {
        return Scalar(value.height);
    } else if constexpr (requires { names_of(value); }) {
        return std::string(words_of(names_of(value))[static_cast<int>(value)]);
    } else if constexpr (requires { value.valueless_by_exception(); }) {
        return std::visit([](const auto& held) { return as_default(held); }, value);
    } else {
        return {};
    }
}

/// Adds what a C++ parameter of this type is to a caller. A positional one has no name yet.
template <class T>
void add_parameters(std::vector<Parameter>& parameters) {
    if constexpr (OptionsStruct<T>) {
        T options;
        const std::vector<std::string_view> names = words_of(fields_of(options).first);
        std::apply(
            [&]<class... Fields>(const Fields&... fields) {
                auto name = names.begin();
                (parameters.push_back({std::string(*name++), annotation(As<Fields>()),
                                       as_default(fields), Passing::by_name, true}),
                 ...);
            },
            fields_of(options).second);
    } else if constexpr (std::same_as<T, Device>) {
        parameters.push_back({"device", "DeviceLike", Any(), Passing::by_name, true});
    } else if constexpr (!std::same_as<T, CallSite>) {
        parameters.push_back({"", annotation(As<T>())});
    }
}

}  // namespace fusile::dynamic
