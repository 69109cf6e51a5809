#include "kernel/dsl/function.hpp"

#include <utility>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/copier.hpp"
#include "kernel/dsl/trace.hpp"
#include "kernel/ir/encoding.hpp"

namespace fusile::lang {
namespace {

class Inliner final : public Copier {
public:
    Inliner(const ir::Function& function, std::span<const Expr> arguments)
        : Copier(function.body), arguments_(arguments) {}

    std::vector<Expr> results() && {
        copy_block(old().body);
        return std::move(results_);
    }

private:
    void copy(ir::Id id) override {
        const ir::Instruction& instruction = old()[id];
        if (instruction.kind == ir::Kind::parameter) {
            define(id, arguments_[instruction.immediate].as(instruction.dtype));
        } else if (instruction.kind == ir::Kind::result) {
            results_.push_back(operand_of(id, 0));
        } else {
            Copier::copy(id);
        }
    }

    std::span<const Expr> arguments_;
    std::vector<Expr> results_;
};

}  // namespace

std::shared_ptr<const ir::Function> trace_function(std::vector<DType> parameters,
                                                   const FunctionBody& body,
                                                   ir::Kernel (*finish)(ir::Kernel)) {
    ir::Function function{std::move(parameters), {}, {}};
    function.body = trace_kernel("function", 1, [&] {
        std::vector<Expr> values;
        for (const DType dtype : function.parameters)
            values.push_back(
                emit({.kind = ir::Kind::parameter, .dtype = dtype, .immediate = values.size()}));
        for (const Expr result : body(values)) {
            emit({.kind = ir::Kind::result,
                  .dtype = result.dtype(),
                  .immediate = function.results.size(),
                  .operands = {result.id()}});
            function.results.push_back(result.dtype());
        }
    });
    if (finish != nullptr) function.body = finish(std::move(function.body));
    function.digest = digest_of(ir::encode(function.body));
    function.cost = ir::cost_of(function.body);
    function.has_loops = has_loops(function.body);
    return std::make_shared<ir::Function>(std::move(function));
}

std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments) {
    return Inliner(function, arguments).results();
}

std::vector<Expr> call(const ir::Function& function, std::span<const Expr> arguments,
                       Expr enabled) {
    if (!function.has_loops) return call(function, arguments);
    std::vector<Variable> results;
    for (const DType dtype : function.results) results.emplace_back(constant(0, dtype));
    when(enabled, [&] { assign(results, call(function, arguments)); });
    return values_of(results);
}

}  // namespace fusile::lang
