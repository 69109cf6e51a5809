#include "kernel/print/statements.hpp"

#include "base/types/error.hpp"
#include "kernel/ir/families.hpp"

namespace fusile::source {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Kind;
using ir::Op;

std::string_view c_operator(Op op, bool on_bool) {
    switch (op) {
    case Op::add: return "+";
    case Op::subtract:
    case Op::negative: return "-";
    case Op::multiply: return "*";
    case Op::divide:
    case Op::quotient: return "/";
    case Op::fmod: return "%";
    case Op::bit_and: return on_bool ? "&&" : "&";
    case Op::bit_or: return on_bool ? "||" : "|";
    case Op::bit_xor: return on_bool ? "!=" : "^";
    case Op::bit_not: return on_bool ? "!" : "~";
    case Op::shift_left: return "<<";
    case Op::shift_right: return ">>";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case FUSILE_CONVERSION_OPS:
    case FUSILE_LOWERED_OPS:
    case FUSILE_MIN_MAX_OPS:
    case FUSILE_ROUNDING_OPS:
    case FUSILE_BIT_COUNT_OPS:
    case FUSILE_MATH_OPS:
    case Op::mul_hi:
    case Op::dot_bytes:
    case Op::fma:
    case Op::abs:
    case Op::copysign:
    case Op::sqrt:
    case Op::fence:
    case Op::isnan:
    case Op::select: break;
    }
    internal_error(fmt::format("a dialect does not spell {}", ir::info(op).name));
}

}  // namespace

std::string StatementWriter::run(const std::string& head) {
    out_.line("{}", head);
    write(kernel_.body);
    out_.line("}}");
    return out_.text();
}

StatementWriter::Texts StatementWriter::operands(Id id) {
    Texts texts;
    for (const Id operand : kernel_[id].operands) texts.push_back(name(operand));
    return texts;
}

std::string StatementWriter::name(Id id) const {
    const Instruction& instruction = kernel_[id];
    if (instruction.kind == Kind::constant) return dialect_.literal(instruction.constant());
    return fmt::format("v{}", id);
}

std::string StatementWriter::declaration(Id id, bool is_mutable) const {
    const Instruction& instruction = kernel_[id];
    return dialect_.declaration(name(id), dialect_.type(instruction.dtype, instruction.width),
                                is_mutable);
}

void StatementWriter::write(const ir::Block& block) {
    out_.indented([&] {
        for (const Id id : block) write(id, operands(id));
    });
}

void StatementWriter::write(Id id, const Texts& x) {
    const Instruction& instruction = kernel_[id];
    switch (instruction.kind) {
    case Kind::constant: return;
    case Kind::apply: return define(id, op(instruction, x));
    case Kind::variable: return out_.line("{} = {};", declaration(id, true), x[0]);
    case Kind::read: return define(id, x[0]);
    case Kind::assign: return out_.line("{} = {};", x[0], x[1]);
    case Kind::when:
        out_.line("if ({}) {{", x[0]);
        write(instruction.body);
        if (!instruction.otherwise.empty()) out_.line("}} else {{");
        write(instruction.otherwise);
        return out_.line("}}");
    case Kind::loop:
        out_.line("for ({0} = {1}; {2} < {3}; {2} += {4}) {{", declaration(id, true), x[0],
                  name(id), x[1], x[2]);
        write(instruction.body);
        return out_.line("}}");
    case Kind::repeat:
        out_.line("while ({}) {{", x[0]);
        write(instruction.body);
        return out_.line("}}");
    case FUSILE_KERNEL_KINDS: return write_builtin(id, x);
    case Kind::parameter:
    case Kind::result:
    case Kind::jump: break;
    }
    internal_error("an instruction that should have been lowered reached a dialect");
}

void StatementWriter::define(Id id, const std::string& expression) {
    out_.line("{} = {};", declaration(id, false), expression);
}

std::string StatementWriter::op(const Instruction& instruction, const Texts& x) const {
    const DType operand = kernel_[instruction.operands.back()].dtype;
    if (auto spelled = dialect_.op(instruction.op, x, operand, instruction.dtype)) return *spelled;
    const std::string_view sign = c_operator(instruction.op, operand == bool_);
    return x.size() == 1 ? fmt::format("{}{}", sign, x[0])
                         : fmt::format("{} {} {}", x[0], sign, x[1]);
}

bool StatementWriter::is_guarded(const Instruction& instruction) const {
    if (!is_access(instruction.kind)) return false;
    const Instruction& enabled = kernel_[instruction.operands[ir::enabled_operand]];
    return enabled.kind != Kind::constant || enabled.immediate == 0;
}

void StatementWriter::write_builtin(Id id, const Texts& x) {
    const Instruction& instruction = kernel_[id];
    const std::string text = dialect_.builtin(kernel_, instruction, x);
    if (!is_guarded(instruction)) {
        return gives_value(instruction.kind) ? define(id, text) : out_.line("{};", text);
    }
    if (!gives_value(instruction.kind)) {
        return out_.line("if ({}) {{ {}; }}", x[ir::enabled_operand], text);
    }
    if (is_pure(kernel_, instruction) && dialect_.loads_never_fault()) {
        const std::vector choice = {x[ir::enabled_operand], text, zero(instruction)};
        return define(id, *dialect_.op(Op::select, choice, instruction.dtype, instruction.dtype));
    }
    out_.line("{} = {};", declaration(id, true), zero(instruction));
    out_.line("if ({}) {{ {} = {}; }}", x[ir::enabled_operand], name(id), text);
}

std::string StatementWriter::zero(const Instruction& like) const {
    const std::vector elements(like.width, dialect_.literal({like.dtype, 0}));
    if (like.width == 1) return elements[0];
    return dialect_.builtin(kernel_, {.kind = Kind::pack, .dtype = like.dtype, .width = like.width},
                            elements);
}

std::string array_name(std::uint64_t number) { return fmt::format("array{}", number); }

std::string_view atomic_name(Op op) {
    if (op == Op::add) return "Add";
    if (op == Op::minimum) return "Min";
    if (op == Op::maximum) return "Max";
    if (op == Op::bit_and) return "And";
    if (op == Op::bit_or) return "Or";
    expect(op == Op::bit_xor, "an op has no atomic form");
    return "Xor";
}

}  // namespace fusile::source
