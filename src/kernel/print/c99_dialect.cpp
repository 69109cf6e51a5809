#include "base/types/error.hpp"
#include "kernel/print/c_dialect.hpp"

namespace fusile::source {
namespace {

class C99Dialect final : public CDialect {
public:
    std::string type(DType dtype, int /*width*/) const override {
        return std::string(scalar_type(dtype));
    }

    std::string head(const ir::Kernel& /*kernel*/) const override {
        internal_error("C has no kernels");
    }
    std::string builtin(const ir::Kernel& kernel, const ir::Instruction& /*instruction*/,
                        Operands /*operands*/) const override {
        return head(kernel);
    }

    std::optional<std::string> op(ir::Op op, Operands x, DType operand,
                                  DType result) const override {
        if (op != ir::Op::count_leading_zeros) return CDialect::op(op, x, operand, result);
        return fmt::format("{0} == 0 ? 32 : __builtin_clz({0})", x[0]);
    }

private:
    std::string_view function_prefix() const override {
        return "#include <math.h>\n#include <stdbool.h>\n\n";
    }

    std::string float_bitcast(const std::string& x, DType from, DType to) const override {
        return fmt::format("((union {{ {} from; {} to; }}){{{}}}).to", scalar_type(from),
                           scalar_type(to), x);
    }

    std::string function_name(ir::Op op, DType dtype) const override {
        if (op == ir::Op::popcount) return "__builtin_popcount";
        return fmt::format("{}{}", op == ir::Op::abs ? "fabs" : ir::info(op).name,
                           dtype == float32 ? "f" : "");
    }
};

}  // namespace

const Dialect& c99_dialect() {
    static const auto& dialect = *new C99Dialect;
    return dialect;
}

}  // namespace fusile::source
