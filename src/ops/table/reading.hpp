// From values of any type to an op's own parameters.

#pragma once

#include <filesystem>
#include <map>

#include <fusile/dynamic.hpp>
#include <fusile/subscripts.hpp>

#include "ops/table/fields.hpp"

namespace fusile::dynamic {

template <class T>
struct As {};

/// One argument, with what an error calls it.
struct Given {
    const Any& value;
    const char* op;
    std::string_view keyword = {};
    int position = 0;  // from 1

    template <class T>
    const T* as() const {
        return std::get_if<T>(&value);
    }
    bool is_none() const { return as<std::monostate>() != nullptr; }
    bool is_list() const { return as<List>() != nullptr; }
    /// Throws as `refuse` does.
    template <class T>
    decltype(auto) to() const {
        return read(*this, As<T>());
    }
    Given part(const Any& item) const { return {item, op, keyword, position}; }

    /// Throws TypeError, or ValueError if the type is right.
    [[noreturn]] void refuse(std::string_view wanted, bool has_right_type = false) const;
    template <class T>
    const T& require(std::string_view wanted) const {
        if (as<T>() == nullptr) refuse(wanted);
        return *as<T>();
    }
};

/// The parts of a list with ", " between them.
std::vector<std::string_view> words_of(std::string_view list);
/// Where `word` is among `names`, as `names_of` gives them.
std::optional<int> place_among(std::string_view names, std::string_view word);
[[noreturn]] void refuse_keyword(const char* op, std::string_view keyword, std::string_view names);

bool read(const Given& given, As<bool>);
int read(const Given& given, As<int>);
std::int64_t read(const Given& given, As<std::int64_t>);
std::uint64_t read(const Given& given, As<std::uint64_t>);
Dim read(const Given& given, As<Dim>);
/// A lone size is a list of one.
Dims read(const Given& given, As<Dims>);
double read(const Given& given, As<double>);
Scalar read(const Given& given, As<Scalar>);
const std::string& read(const Given& given, As<std::string>);
std::string_view read(const Given& given, As<std::string_view>);
std::filesystem::path read(const Given& given, As<std::filesystem::path>);
/// None stands for the default float, and for the default device.
DType read(const Given& given, As<DType>);
Device read(const Given& given, As<Device>);
const Tensor& read(const Given& given, As<Tensor>);
Operand read(const Given& given, As<Operand>);
inline Axis read(const Given& given, As<Axis>) { return read(given, As<int>()); }
Axes read(const Given& given, As<Axes>);
Size2d read(const Given& given, As<Size2d>);
Size3d read(const Given& given, As<Size3d>);
Position read(const Given& given, As<Position>);
Subscript read(const Given& given, As<Subscript>);
/// For an overloaded op, which looks for itself.
inline Given read(const Given& given, As<Given>) { return given; }

template <class T>
    requires std::is_enum_v<T>
T read(const Given& given, As<T>) {
    const auto* word = given.as<std::string>();
    const auto place = word != nullptr ? place_among(names_of(T()), *word) : std::nullopt;
    if (!place) given.refuse(std::string("one of ") + names_of(T()), word != nullptr);
    return static_cast<T>(*place);
}

template <class T>
std::optional<T> read(const Given& given, As<std::optional<T>>) {
    return given.is_none() ? std::nullopt : std::optional<T>(read(given, As<T>()));
}

using RealOrTensor = std::variant<std::monostate, double, Tensor>;
RealOrTensor read(const Given& given, As<RealOrTensor>);

template <class Enum>
std::variant<Enum, double> read(const Given& given, As<std::variant<Enum, double>>) {
    if (given.as<std::string>() != nullptr) return read(given, As<Enum>());
    return read(given, As<double>());
}

/// A lone integer is a list of one.
template <class T>
std::vector<T> read(const Given& given, As<std::vector<T>>) {
    if constexpr (std::is_integral_v<T> || std::same_as<T, Dim>) {
        if (given.as<List>() == nullptr) return {read(given, As<T>())};
    }
    std::vector<T> values;
    for (const Any& item : given.require<List>("a list"))
        values.push_back(read(given.part(item), As<T>()));
    return values;
}

template <class T>
std::map<std::string, T> read(const Given& given, As<std::map<std::string, T>>) {
    std::map<std::string, T> values;
    if (given.is_none()) return values;
    for (const auto& [name, item] : given.require<Named>("names with their values"))
        values.emplace(name, read(given.part(item), As<T>()));
    return values;
}

/// None leaves the field as it is.
template <HasFields T>
void set_field(T& whole, int place, const Given& given) {
    if (given.is_none()) return;
    std::apply(
        [&]<class... Fields>(Fields&... fields) {
            ((place-- == 0 ? void(fields = read(given, As<Fields>())) : void()), ...);
        },
        fields_of(whole).second);
}

template <HasFields T>
void set_field(T& whole, const Given& given) {
    const char* names = fields_of(whole).first;
    const auto place = place_among(names, given.keyword);
    if (!place) refuse_keyword(given.op, given.keyword, names);
    set_field(whole, *place, given);
}

template <HasFields T>
T read(const Given& given, As<T>) {
    T whole;
    const auto [names, fields] = fields_of(whole);
    const auto* list = given.as<List>();
    if (const auto* named = given.as<Named>()) {
        for (const auto& [name, item] : *named) set_field(whole, Given{item, given.op, name});
    } else if (list != nullptr && list->size() <= std::tuple_size_v<decltype(fields)>) {
        for (int place = 0; const Any& item : *list) set_field(whole, place++, given.part(item));
    } else {
        given.refuse(std::string("the list (") + names + ')');
    }
    return whole;
}

}  // namespace fusile::dynamic
