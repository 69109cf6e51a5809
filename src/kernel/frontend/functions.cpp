// Tracing a scalar lambda, and running it on the host.

#include <cstring>

#include <fusile/lambda.hpp>

#include "base/os/float_mode.hpp"
#include "base/types/error.hpp"
#include "kernel/dsl/function.hpp"
#include "kernel/frontend/tracer.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::detail {
namespace {

class HostRun {
public:
    HostRun(const ir::Kernel& body, const Scalar* arguments, void* const* results)
        : body_(body),
          arguments_(arguments),
          results_(results),
          values_(body.instructions.size()) {}

    void run(const ir::Block& block) {
        for (const ir::Id id : block) run(body_[id], values_[id]);
    }

private:
    void run(const ir::Instruction& x, Number& value) {
        const auto operand = [&](std::size_t place) -> Number& {
            return values_[x.operands[place]];
        };
        const auto with_counter = [&](ir::Op op, std::size_t place, DType result) {
            return ir::evaluate(op, std::array{value, operand(place)}, result);
        };
        switch (x.kind) {
        case ir::Kind::constant: value = x.constant(); break;
        case ir::Kind::parameter: value = Number::from(arguments_[x.immediate], x.dtype); break;
        case ir::Kind::result:
            std::memcpy(results_[x.immediate], &operand(0).bits, itemsize(x.dtype));
            break;
        case ir::Kind::apply: {
            std::array<Number, 3> operands;
            for (std::size_t i = 0; i < x.operands.size(); ++i) operands[i] = operand(i);
            value = ir::evaluate(x.op, {operands.data(), x.operands.size()}, x.dtype);
            break;
        }
        case ir::Kind::assign: operand(0) = operand(1); break;
        case ir::Kind::when: run(operand(0).bits != 0 ? x.body : x.otherwise); break;
        case ir::Kind::loop:
            for (value = operand(0); with_counter(ir::Op::less, 1, bool_).bits != 0;
                 value = with_counter(ir::Op::add, 2, x.dtype))
                run(x.body);
            break;
        case ir::Kind::repeat:
            while (operand(0).bits != 0) run(x.body);
            break;
        case ir::Kind::variable:
        case ir::Kind::read: value = operand(0); break;
        case ir::Kind::jump:
        case FUSILE_KERNEL_KINDS: internal_error("a function has an instruction of a kernel");
        }
    }

    const ir::Kernel& body_;
    const Scalar* arguments_;
    void* const* results_;
    std::vector<Number> values_;
};

}  // namespace

FunctionPtr trace_function(std::vector<DType> parameters,
                           Callback<std::vector<Id>(const Id*)> body) {
    const auto trace = [&](std::span<const lang::Expr> values) {
        const frontend::Tracer tracer(nullptr);
        std::vector<Id> ids;
        for (const lang::Expr value : values) ids.push_back(frontend::id_of(value));
        std::vector<lang::Expr> results;
        for (const Id result : body(ids.data())) results.push_back(frontend::expr(result));
        return results;
    };
    return lang::trace_function(std::move(parameters), trace, frontend::finish_trace);
}

void evaluate(const ir::Function& function, std::initializer_list<Scalar> arguments,
              std::initializer_list<void*> results) {
    const os::StandardFloatMode mode;
    HostRun(function.body, arguments.begin(), results.begin()).run(function.body.body);
}

}  // namespace fusile::detail
