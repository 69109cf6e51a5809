#include "kernel/print/printer.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "kernel/print/statements.hpp"

namespace fusile::source {
namespace {

using ir::Id;
using ir::Kind;

constexpr std::size_t longest_unnamed_expression = 60;

bool needs_parentheses(std::string_view expression) {
    int depth = 0;
    return expression[0] == '-' || std::ranges::any_of(expression, [&](char c) {
               depth += c == '(' ? 1 : c == ')' ? -1 : 0;
               return c == ' ' && depth == 0;
           });
}

// Keeps each value as an expression until it is used, so that expressions nest. A value gets a name
// after all if a variable could change before that use.
class FunctionWriter final : public StatementWriter {
public:
    FunctionWriter(const ir::Kernel& body, const Dialect& dialect,
                   std::span<const Parameter> parameters, std::span<const Parameter> results)
        : StatementWriter(body, dialect),
          parameters_(parameters),
          results_(results),
          uses_(body.instructions.size()) {
        for (const ir::Instruction& user : body.instructions) {
            for (const Id operand : user.operands) ++uses_[operand];
        }
        const auto takes_prefix = [&](const Parameter& x) { return x.name.starts_with(prefix_); };
        while (std::ranges::any_of(parameters, takes_prefix)) prefix_ += 'v';
    }

private:
    std::string name(Id id) const override {
        if (kernel()[id].kind == Kind::constant) return StatementWriter::name(id);
        if (kernel()[id].kind == Kind::parameter) return parameters_[kernel()[id].immediate].name;
        return prefix_ +
               std::to_string(numbers_.try_emplace(id, numbers_.size() + 1).first->second);
    }

    Texts operands(Id id) override {
        const ir::Instruction& user = kernel()[id];
        if (is_loop(user.kind)) name_the_waiting();
        Texts texts;
        for (const Id operand : user.operands) {
            const auto waiting = waiting_.find(operand);
            texts.push_back(waiting != waiting_.end() ? waiting->second : name(operand));
            if (--uses_[operand] == 0) waiting_.erase(operand);
        }
        if (user.kind == Kind::assign || user.kind == Kind::when) name_the_waiting();
        return texts;
    }

    void write(Id id, const Texts& x) override {
        const ir::Instruction& instruction = kernel()[id];
        if (instruction.kind == Kind::apply) return define(id, expression(instruction, x));
        if (instruction.kind == Kind::parameter) return;
        if (instruction.kind != Kind::result) return StatementWriter::write(id, x);
        if (results_.size() == 1) return out().line("return {};", x[0]);
        out().line("*{} = {};", results_[instruction.immediate].name, x[0]);
    }

    std::string expression(const ir::Instruction& instruction, const Texts& x) const {
        std::string plain = op(instruction, x);
        if (plain.ends_with('(' + join(x, ", ") + ')') && !needs_parentheses(plain)) return plain;
        Texts guarded;
        for (const std::string& text : x)
            guarded.push_back(needs_parentheses(text) ? '(' + text + ')' : text);
        return op(instruction, guarded);
    }

    void define(Id id, const std::string& expression) override {
        if (kernel()[id].kind == Kind::read ||
            (uses_[id] == 1 && expression.size() <= longest_unnamed_expression)) {
            waiting_.emplace(id, expression);
        } else {
            StatementWriter::define(id, expression);
        }
    }

    void name_the_waiting() {
        for (const auto& [id, expression] : std::exchange(waiting_, {}))
            StatementWriter::define(id, expression);
    }

    std::span<const Parameter> parameters_;
    std::span<const Parameter> results_;
    std::vector<int> uses_;  // by value: the uses that are not yet written
    std::map<Id, std::string> waiting_;
    std::string prefix_ = "v";
    mutable std::map<Id, std::size_t> numbers_;
};

}  // namespace

std::string print(const ir::Kernel& kernel, const Dialect& dialect) {
    return StatementWriter(kernel, dialect).run(dialect.head(kernel));
}

std::string print_function(const ir::Kernel& body, const Dialect& dialect, const std::string& name,
                           std::span<const Parameter> parameters,
                           std::span<const Parameter> results) {
    const std::string text = FunctionWriter(body, dialect, parameters, results)
                                 .run(dialect.function_head(name, parameters, results));
    return std::string(dialect.helpers_for(text)) + text;
}

}  // namespace fusile::source
