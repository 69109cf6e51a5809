// Trees of tensors, which the transforms take and give: a tensor, or a tuple, a pair, an array, a
// vector, an optional, a std::map or a registered struct of trees. Numbers, enums and strings may
// sit among the tensors, and pass through unchanged.
#pragma once

#include <fusile/creation.hpp>
#include <fusile/eval.hpp>
#include <fusile/io.hpp>
#include <fusile/transforms/walk.hpp>

/// Makes a struct a tree. It goes after the fields, and lists them all:
///
///     struct Layer { fu::Tensor weight, bias; FUSILE_TREE(weight, bias) };
#define FUSILE_TREE(...)                                                       \
    static constexpr const char* fusile_field_names() { return #__VA_ARGS__; } \
    auto fusile_fields() { return ::std::tie(__VA_ARGS__); }                   \
    auto fusile_fields() const { return ::std::tie(__VA_ARGS__); }

namespace fusile {

namespace detail {
void require_leaf_count(std::size_t wanted, std::size_t given);
void add_named(NamedTensors& named, const std::string& path, const Tensor& leaf);
/// Removes it. It must have the shape and the dtype of `like`, and goes to its device.
Tensor take_named(NamedTensors& named, const std::string& path, const Tensor& like,
                  const std::string& source);
void require_all_taken(const NamedTensors& rest, const std::string& source);

template <class T>
void fill_from_named(T& tree, NamedTensors& named, const std::string& source) {
    for_each_path(tree, [&]<class Leaf>(const std::string& path, Leaf& leaf) {
        if constexpr (TensorLike<Leaf>) {
            leaf = take_named(named, path, leaf, source);
        } else if constexpr (Element<Leaf>) {
            if (const auto saved = named.extract(path)) leaf = saved.mapped().template item<Leaf>();
        }
    });
}
}  // namespace detail

namespace tree {

/// The tensors, in the order of the fields, the positions and the keys.
template <class T>
std::vector<Tensor> leaves(const T& tree) {
    std::vector<Tensor> all;
    detail::for_each_tensor(tree, [&](const Tensor& leaf) { all.push_back(leaf); });
    return all;
}

/// The tree with other tensors, in that order.
template <class T>
T with_leaves(T tree, std::vector<Tensor> tensors) {
    std::size_t count = 0;
    detail::for_each_tensor(tree, [&](const Tensor&) { ++count; });
    detail::require_leaf_count(count, tensors.size());
    auto next = tensors.begin();
    detail::put_tensors(tree, next);
    return tree;
}

/// The first tree, with `f` of each of its tensors and the others' in the same place.
template <class F, class T, std::same_as<T>... Others>
T map(const F& f, T first, const Others&... others) {
    (detail::require_alike("tree::map", "the trees", first, others), ...);
    std::size_t place = 0;
    [&](const auto&... lists) {
        detail::for_each_tensor(first, [&](Tensor& leaf) {
            leaf = f(std::as_const(leaf), lists[place]...);
            ++place;
        });
    }(leaves(others)...);
    return first;
}

/// Each tensor under its path, as "layers.0.weight". Numbers become tensors of shape `{}`.
template <class T>
NamedTensors to_named(const T& tree) {
    NamedTensors named;
    detail::for_each_path(tree, [&]<class Leaf>(const std::string& path, const Leaf& leaf) {
        if constexpr (TensorLike<Leaf>) {
            detail::add_named(named, path, leaf);
        } else if constexpr (Element<Leaf>) {
            detail::add_named(named, path, tensor<Leaf>({leaf}, {}, Device("cpu")));
        }
    });
    return named;
}

/// The reverse, in the form of `like`. Each tensor must be there, with the shape and the dtype that
/// it has in `like` (any, if it has no value yet), and goes to that one's device. A number that is
/// missing keeps its value, and names that the tree lacks are left.
template <class T>
T from_named(NamedTensors named, T like) {
    detail::fill_from_named(like, named, {});
    return like;
}

/// As safetensors. Strings and enums are not saved.
template <class T>
void save(const std::filesystem::path& path, const T& tree, const Metadata& metadata = {}) {
    save_safetensors(path, to_named(tree), metadata);
}

/// As `from_named`, but a tensor in the file that the tree lacks is an error too.
template <class T>
T load(const std::filesystem::path& path, T like) {
    NamedTensors named = load_safetensors(path, Device("cpu"));
    detail::fill_from_named(like, named, path.string());
    detail::require_all_taken(named, path.string());
    return like;
}

}  // namespace tree

template <detail::Branch T>
void eval(const T& tensors) {
    eval(tree::leaves(tensors));
}

template <detail::Branch T>
void async_eval(const T& tensors) {
    async_eval(tree::leaves(tensors));
}

}  // namespace fusile
