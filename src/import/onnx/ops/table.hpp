// Every ONNX op that Fusile has. Each file of this folder has one family of them.
#pragma once

#include <fusile/convolution.hpp>
#include <fusile/creation.hpp>
#include <fusile/elementwise.hpp>
#include <fusile/indexing.hpp>
#include <fusile/joining.hpp>
#include <fusile/linalg.hpp>
#include <fusile/math.hpp>
#include <fusile/reductions.hpp>
#include <fusile/views.hpp>

#include "base/types/dtype.hpp"
#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "import/onnx/node_call.hpp"

namespace fusile::onnx {

/// A node's outputs. Those that it does not want may be left out.
struct Results : Values {
    Results(Tensor one) : Values{std::move(one)} {}
    Results(HostArray one) : Values{std::move(one)} {}
    Results(Value one) : Values{std::move(one)} {}
    Results(Values all) : Values(std::move(all)) {}
    Results(const std::vector<Tensor>& all) : Values(all.begin(), all.end()) {}
    Results(std::initializer_list<Value> all) : Values(all) {}
};

struct Op {
    const char* name;  // as in `Node::op`
    Results (*translate)(const NodeCall& x);
    /// A node with any other is refused, since that might change what it means.
    const char* attributes = "";
};
using Ops = std::vector<Op>;

/// Null if Fusile lacks it.
const Op* find_op(std::string_view name);

Ops activation_ops();
Ops attention_ops();
Ops control_ops();
Ops creation_ops();
Ops elementwise_ops();
Ops indexing_ops();
Ops layer_ops();
Ops layout_ops();
Ops microsoft_ops();
Ops quantised_ops();
Ops recurrent_ops();
Ops reduction_ops();
Ops resampling_ops();
Ops selection_ops();
Ops sequence_ops();
Ops signal_ops();
Ops window_ops();

}  // namespace fusile::onnx
