#include "import/onnx/survey.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "base/types/text.hpp"
#include "import/onnx/ops/table.hpp"

namespace fusile::onnx {
namespace {

class Survey {
public:
    explicit Survey(const Model& model) : model_(model) {
        for (const auto* ports : {&model.graph.inputs, &model.graph.outputs}) {
            for (const Port& port : *ports) {
                const std::string place = fmt::format("'{:.100}'", port.name);
                if (port.type == 0) note("an input or an output that is no tensor", place);
                if (port.type != 0) check_type(port.type, place);
            }
        }
        visit(model.graph, model.opsets, 0);
    }

    std::vector<std::string> lines() const {
        std::vector<std::string> all;
        for (const auto& [what, places] : lacking_) {
            const std::size_t more = places.count - places.first.size();
            all.push_back(fmt::format("{}: {}{}", what, join(places.first, ", "),
                                      more > 0 ? fmt::format(" and {} more", more) : ""));
        }
        return all;
    }

private:
    struct Places {
        std::vector<std::string> first;
        std::size_t count = 0;
    };

    void note(const std::string& what, const std::string& place) {
        constexpr std::size_t max_named = 5;
        Places& places = lacking_[what];
        if (places.count++ < max_named) places.first.push_back(place);
    }

    void check_type(std::int64_t type, const std::string& place) {
        constexpr std::int64_t string_type = 8;
        if (ElementType::find(type) == nullptr)
            note(type == string_type ? "strings" : fmt::format("elements of type {}", type), place);
    }

    void visit(const Body& body, const Opsets& opsets, int depth) {
        if (depth > max_nesting)
            fail<FileError>("its functions and graphs nest over {} deep", max_nesting);
        for (const Constant& constant : body.initializers)
            check_type(constant.type, fmt::format("'{:.100}'", constant.name));
        for (const Node& node : body.nodes) {
            if (++nodes_ > max_items)
                fail<FileError>("with its functions written out, it has over {} nodes", max_items);
            visit(node.attributes, node, opsets, depth);
            const auto function = model_.functions.find(node.op);
            if (function == model_.functions.end()) {
                check_op(node, opsets);
            } else {
                visit(function->second.defaults, node, opsets, depth);
                visit(function->second.body, function->second.opsets, depth + 1);
            }
        }
    }

    void visit(const Attributes& attributes, const Node& node, const Opsets& opsets, int depth) {
        for (const auto& [name, attribute] : attributes) {
            if (attribute.tensor) check_type(attribute.tensor->type, node.label());
            if (attribute.graph) visit(*attribute.graph, opsets, depth + 1);
        }
    }

    void check_op(const Node& node, const Opsets& opsets) {
        const Op* op = find_op(node.op);
        if (op == nullptr) return note(fmt::format("{:.100}", node.op), node.label());
        if (node.domain.empty() && !opsets.contains(""))
            fail<FileError>("it has the op {}, and no opset for that", node.op);
        if (node.domain.empty() && opsets.at("") > newest_opset)
            note(fmt::format("opset {}, which is newer than {}", opsets.at(""), newest_opset),
                 node.label());
        const std::string known = fmt::format(" {} ", op->attributes);
        for (const auto& [name, attribute] : node.attributes) {
            if (!is_among_words(name, known))
                note(fmt::format("{} with the attribute '{:.60}'", node.op, name), node.label());
        }
    }

    const Model& model_;
    ByName<Places> lacking_;
    std::int64_t nodes_ = 0;
};

}  // namespace

std::vector<std::string> find_unsupported(const Model& model) { return Survey(model).lines(); }

}  // namespace fusile::onnx
