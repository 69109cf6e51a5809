#include "import/onnx/ops/table.hpp"

namespace fusile::onnx {

const Op* find_op(std::string_view name) {
    static const auto& table = *[] {
        auto* all = new std::unordered_map<std::string_view, Op>;
        for (const auto family :
             {activation_ops, attention_ops, control_ops, creation_ops, elementwise_ops,
              indexing_ops, layer_ops, layout_ops, microsoft_ops, quantised_ops, recurrent_ops,
              reduction_ops, resampling_ops, selection_ops, sequence_ops, signal_ops, window_ops}) {
            for (const Op& op : family()) all->emplace(op.name, op);
        }
        return all;
    }();
    const auto found = table.find(name);
    return found == table.end() ? nullptr : &found->second;
}

}  // namespace fusile::onnx
