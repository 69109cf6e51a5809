// The structured primitives, made from functions. Rules use them too.
#pragma once

#include "transforms/closure.hpp"

namespace fusile::transforms {

/// The branches take no arguments.
Tensors add_cond(const Call& call, const Tensor& condition, const FlatFunction& if_true,
                 const FlatFunction& if_false);

Tensors add_while(const Call& call, const FlatFunction& test, const FlatFunction& body,
                  const Tensors& initial, bool is_masked = false);

/// The body takes the state and one position of each input, and gives the state and its outputs.
Tensors add_scan_loop(const Call& call, const FlatFunction& body, const Tensors& initial,
                      const Tensors& inputs, const Dim& length, bool is_reversed);

/// `custom` lacks only its body, and its count of arguments.
Tensors add_custom(const Call& call, graph::Custom custom, const FlatFunction& body,
                   const Tensors& arguments = {});

}  // namespace fusile::transforms
