#include "graph/format/text.hpp"

#include <ostream>
#include <sstream>

#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"
#include "base/types/text.hpp"
#include "graph/format/public_ops.hpp"
#include "graph/ir/infer.hpp"
#include "kernel/ir/text.hpp"
#include "transforms/graph.hpp"
#include "transforms/user_rules.hpp"

namespace fusile {
namespace {

// A name from a file must not reach a terminal as a command, or pass for another line.
std::string in_quotes(std::string_view name) {
    std::string text = "'";
    for (const char c : name) {
        const auto byte = static_cast<unsigned char>(c);
        text += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
    }
    return text + "'";
}

std::string value_list(const std::vector<graph::ValueId>& values) {
    return values.empty() ? "" : "%" + join(values, ", %");
}

class GraphPrinter {
public:
    /// `inputs` has what to print for the first ones.
    void program(const graph::Program& program, std::span<const std::string> inputs = {}) {
        for (const graph::Operation& operation : program.operations) {
            const graph::ValueId value = operation.first_result;
            if (value < std::ssize(inputs)) {
                out_.line("%{}: {} = {}", value, to_string(program.type(value)), inputs[value]);
            } else {
                op(program, operation);
            }
        }
    }

    void body(const graph::Program& body) {
        program(body);
        out_.line("return {}", value_list(body.outputs));
    }

    LineWriter& out() { return out_; }

    /// With the functions and the kernels that its ops have named.
    std::string finish() && {
        for (int number = 0; const ir::Kernel* code : codes_) {
            out_.line("@{}:", number++);
            std::istringstream lines(ir::to_string(*code));
            std::string line;
            for (std::getline(lines, line); std::getline(lines, line);) out_.line("{}", line);
        }
        return out_.text();
    }

private:
    void op(const graph::Program& program, const graph::Operation& operation) {
        const graph_format::PublicOp form = graph_format::public_form(operation.primitive);
        std::vector<std::string> results;
        for (graph::ValueId value = operation.first_result;
             const graph::TensorType& type : program.result_types(operation))
            results.push_back(fmt::format("%{}: {}", value++, to_string(type)));
        std::vector<std::string> parts;
        if (!operation.operands.empty()) parts.push_back(value_list(operation.operands));
        for (const auto& [key, value] : form.attributes)
            parts.push_back(fmt::format("{}={}", key, attribute(value)));
        if (const auto* custom = std::get_if<graph::Custom>(&operation.primitive)) {
            for (const transforms::RuleKind kind : transforms::all_rule_kinds) {
                if (custom->rules && transforms::has_rule(*custom->rules, kind))
                    parts.push_back(
                        fmt::format("rule={}", graph_format::rule_names[static_cast<int>(kind)]));
            }
        }
        out_.line("{} = {}({}){}", join(results, ", "), form.name, join(parts, ", "),
                  graph::is<graph::Input>(operation.primitive) ? "" : comment(operation.origin));
        out_.indented([&] {
            for (auto key = form.bodies.begin();
                 const graph::Program* inner : bodies_of(operation.primitive)) {
                out_.line("{}:", *key++);
                out_.indented([&] { body(*inner); });
            }
        });
    }

    std::string attribute(const graph_format::Attribute& value) {
        const auto numbers = [](const std::vector<Number>& list) {
            std::vector<std::string> texts;
            for (const Number number : list) texts.push_back(to_string(number));
            return texts;
        };
        return std::visit(
            Overloaded{
                [](bool flag) { return fmt::format("{}", flag); },
                [](const std::string& text) { return in_quotes(text); },
                [](Number number) { return to_string(number); },
                [](const Dim& size) { return to_string(size); },
                [](const Dims& sizes) { return fmt::format("[{}]", join(sizes, ", ")); },
                [&](const std::vector<Number>& list) {
                    return fmt::format("[{}]", join(numbers(list), ", "));
                },
                [&](const graph_format::FunctionPtr& function) { return name_of(function->body); },
                [&](const graph::Launch* launch) {
                    std::vector<std::string> arguments = numbers(launch->arguments);
                    for (const graph::SizeArgument& size : launch->sizes)
                        arguments[size.place] = to_string(size.value);
                    return fmt::format(
                        "{} {}, arguments=[{}], group_size={}", name_of(launch->kernel->code),
                        in_quotes(launch->kernel->name), join(arguments, ", "), launch->group_size);
                }},
            value);
    }

    static std::string comment(const Origin& origin) {
        std::string text = fmt::format("  # {}", origin.op);
        if (origin.site.line != 0) text += " at " + to_string(origin.site);
        for (const auto& [option, value] : graph_format::numerics_options) {
            if (origin.numerics.*value != Numerics().*value)
                text += fmt::format(", {}={}", option, origin.numerics.*value);
        }
        return text;
    }

    std::string name_of(const ir::Kernel& code) {
        const auto [found, is_new] = numbers_.try_emplace(&code, codes_.size());
        if (is_new) codes_.push_back(&code);
        return fmt::format("@{}", found->second);
    }

    LineWriter out_;
    std::vector<const ir::Kernel*> codes_;
    std::map<const ir::Kernel*, std::size_t> numbers_;
};

}  // namespace

std::string graph::to_string(const Program& program) {
    GraphPrinter printer;
    printer.body(program);
    return std::move(printer).finish();
}

std::string to_string(const Graph& graph) {
    GraphPrinter printer;
    for (const Dim& dim : graph.dims()) {
        const auto [min, max] = dim.bounds();
        printer.out().line("{} = Dim(min={}{})", dim, min,
                           max ? fmt::format(", max={}", *max) : "");
    }
    std::vector<std::string> inputs;
    for (const Spec& input : graph.inputs()) inputs.push_back("input " + in_quotes(input.name));
    inputs.resize(inputs.size() + graph.weights().size(), "weight");
    const graph::Program& program = detail::GraphParts::of(graph).body->program;
    printer.program(program, inputs);
    for (auto value = program.outputs.begin(); const Spec& output : graph.outputs())
        printer.out().line("output {} = %{}", in_quotes(output.name), *value++);
    return std::move(printer).finish();
}

std::ostream& operator<<(std::ostream& stream, const Graph& graph) {
    return stream << to_string(graph);
}

}  // namespace fusile
