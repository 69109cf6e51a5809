// What a Tensor is inside the library: one result of a node.
#pragma once

#include <memory>
#include <utility>

#include <fusile/tensor.hpp>

#include "graph/ir/node.hpp"

namespace fusile {

using NodePtr = std::shared_ptr<graph::Node>;

struct detail::TensorParts {
    static const NodePtr& node(const Tensor& x) { return x.node(); }
    static const NodePtr& node_or_null(const Tensor& x) { return x.node_; }
    static int result(const Tensor& x) { return x.result_; }
    static Tensor join(NodePtr node, int result) {
        Tensor x;
        x.node_ = std::move(node);
        x.result_ = result;
        return x;
    }
};

/// Throws ValueError if the tensor has no value.
inline const NodePtr& node_of(const Tensor& x) { return detail::TensorParts::node(x); }
inline int result_of(const Tensor& x) { return detail::TensorParts::result(x); }
inline Tensor tensor_of(NodePtr node, int result = 0) {
    return detail::TensorParts::join(std::move(node), result);
}

}  // namespace fusile
