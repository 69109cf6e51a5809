// How the templates go through a tree. Programs never name any of it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <fusile/tensor.hpp>

namespace fusile::detail {

using Tensors = std::vector<Tensor>;

/// A tree's other leaves. Transforms pass them on unchanged.
template <class T>
concept Setting = Element<T> || std::is_arithmetic_v<T> || std::is_enum_v<T> ||
                  std::is_same_v<T, std::string> || std::is_same_v<T, Device>;

template <class T>
concept Registered = requires { T::fusile_field_names(); };
template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };
template <class T>
concept PairLike = TupleLike<T> && std::tuple_size_v<T> == 2;
template <class T>
concept MapLike = requires {
    typename T::key_compare;
    typename T::mapped_type;
};
template <class T>
concept OptionalLike = std::is_same_v<T, std::optional<typename T::value_type>>;
template <class T>
concept VectorLike =
    std::is_base_of_v<std::vector<typename T::value_type, typename T::allocator_type>, T>;
template <class T>
concept Branch = Registered<T> || TupleLike<T> || MapLike<T> || OptionalLike<T> || VectorLike<T>;

/// One of the names in a list with commas.
struct FieldName {
    std::string_view list;
    std::size_t place = 0;
};

/// The child of an optional has no name of its own.
struct Unnamed {};

struct AnyField {
    template <class T>
    operator T() const;
};

template <class T, std::size_t... places>
constexpr bool has_more_fields_than(std::index_sequence<places...> /*listed*/) {
    return std::is_aggregate_v<T> && requires { T{(void(places), AnyField())..., AnyField()}; };
}

/// Calls `visit(key, child)`.
template <class Node, class Visit>
void for_each_child(Node& node, const Visit& visit) {
    using T = std::remove_const_t<Node>;
    static_assert(Branch<T>,
                  "a tree is made of tensors, numbers, strings, tuples, pairs, arrays, vectors, "
                  "optionals, std::map and structs that list their fields in FUSILE_TREE");
    [[maybe_unused]] std::size_t place = 0;
    if constexpr (Registered<T>) {
        constexpr std::size_t listed = std::tuple_size_v<decltype(node.fusile_fields())>;
        static_assert(!has_more_fields_than<T>(std::make_index_sequence<listed>()),
                      "FUSILE_TREE must list every field");
        std::apply(
            [&](auto&... fields) {
                (visit(FieldName{T::fusile_field_names(), place++}, fields), ...);
            },
            node.fusile_fields());
    } else if constexpr (TupleLike<T>) {
        std::apply([&](auto&... children) { (visit(place++, children), ...); }, node);
    } else if constexpr (MapLike<T>) {
        for (auto& [key, child] : node) visit(key, child);
    } else if constexpr (OptionalLike<T>) {
        if (node) visit(Unnamed(), *node);
    } else if constexpr (VectorLike<T>) {
        for (auto&& child : node) visit(place++, child);
    }
}

template <class Node, class Visit>
void for_each_tensor(Node& node, const Visit& visit) {
    if constexpr (TensorLike<Node>) {
        visit(node);
    } else if constexpr (!Setting<std::remove_const_t<Node>>) {
        for_each_child(node,
                       [&](const auto& /*key*/, auto& child) { for_each_tensor(child, visit); });
    }
}

std::string child_path(const std::string& parent, std::string_view key);
std::string child_path(const std::string& parent, FieldName key);
inline std::string child_path(const std::string& parent, Unnamed /*key*/) { return parent; }
template <class Key>
    requires std::is_integral_v<Key>
std::string child_path(const std::string& parent, Key key) {
    return child_path(parent, std::to_string(key));
}

/// Calls `visit(path, leaf)` for the tensors and the settings.
template <class Node, class Visit>
void for_each_path(Node& node, const Visit& visit, const std::string& path = {}) {
    if constexpr (Branch<std::remove_const_t<Node>>) {
        for_each_child(node, [&](const auto& key, auto& child) {
            for_each_path(child, visit, child_path(path, key));
        });
    } else {
        visit(path, node);
    }
}

enum class Settings : bool { ignored, compared };

/// Appends what tells this tree from others of its type, its tensors aside.
template <Settings settings, class T>
void outline(const T& node, std::string& bytes) {
    if constexpr (Setting<T> && settings == Settings::compared) {
        if constexpr (std::is_same_v<T, std::string>) {
            outline<settings>(node.size(), bytes);
            bytes += node;
        } else {
            bytes.append(reinterpret_cast<const char*>(&node), sizeof node);
        }
    } else if constexpr (!Setting<T> && !TensorLike<T>) {
        if constexpr (OptionalLike<T>) outline<Settings::compared>(node.has_value(), bytes);
        if constexpr (MapLike<T> || VectorLike<T>) outline<Settings::compared>(node.size(), bytes);
        for_each_child(node, [&]([[maybe_unused]] const auto& key, const auto& child) {
            if constexpr (MapLike<T>) outline<Settings::compared>(key, bytes);
            outline<settings>(child, bytes);
        });
    }
}

[[noreturn]] void refuse_unlike_trees(const char* op, const char* which);

template <Settings settings = Settings::ignored, class A, class B>
void require_alike(const char* op, const char* which, const A& a, const B& b) {
    std::string first;
    std::string second;
    outline<settings>(a, first);
    outline<settings>(b, second);
    if (first != second) refuse_unlike_trees(op, which);
}

/// Moves the tensors out, and leaves the rest as a pattern for other trees.
template <class T>
void take_tensors(T& tree, Tensors& taken) {
    for_each_tensor(tree, [&](Tensor& leaf) { taken.push_back(std::move(leaf)); });
}

template <class T>
T pattern_of(T tree) {
    for_each_tensor(tree, [](Tensor& leaf) { leaf = {}; });
    return tree;
}

/// Moves tensors in from `next`, and advances it.
template <class T>
void put_tensors(T& tree, Tensors::iterator& next) {
    for_each_tensor(tree, [&](Tensor& leaf) { leaf = std::move(*next++); });
}

}  // namespace fusile::detail
