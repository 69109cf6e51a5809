#include "aot/write_sizes.hpp"

#include "base/types/error.hpp"

namespace fusile::aot {
namespace {

const char* name_of(sizes::Op op) {
    switch (op) {
    case sizes::Op::symbol: break;
    case sizes::Op::add: return "add";
    case sizes::Op::multiply: return "multiply";
    case sizes::Op::quotient: return "quotient";
    case sizes::Op::remainder: return "remainder";
    case sizes::Op::min: return "min";
    case sizes::Op::max: return "max";
    case sizes::Op::gcd: return "gcd";
    case sizes::Op::bit_width: return "bit_width";
    case sizes::Op::reciprocal: return "reciprocal";
    case sizes::Op::to_real: return "to_real";
    case sizes::Op::to_integer: return "to_integer";
    case sizes::Op::real_add: return "real_add";
    case sizes::Op::real_multiply: return "real_multiply";
    case sizes::Op::real_divide: return "real_divide";
    case sizes::Op::real_min: return "real_min";
    case sizes::Op::real_max: return "real_max";
    case sizes::Op::real_less: return "real_less";
    }
    internal_error("an instruction computes a symbol");
}

}  // namespace

SizeWriter::SizeWriter(LineWriter& out, Language language, const sizes::SizeProgram& program,
                       std::size_t symbol_count)
    : out_(out), language_(language), program_(program), symbol_count_(symbol_count) {
    for (const auto& instruction : program.instructions())
        unwritten_.emplace(instruction.result, instruction);
}

std::string SizeWriter::literal(std::int64_t value) const {
    if (language_ == Language::javascript) return fmt::format("{}n", value);
    return value == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : std::to_string(value);
}

std::string SizeWriter::operator()(int number) {
    if (std::cmp_less(number, symbol_count_)) return fmt::format("sizes[{}]", number);
    if (const auto value = program_.constant_in(number)) return literal(*value);
    std::string name = fmt::format("n{}", number);
    if (const auto unwritten = unwritten_.extract(number)) {
        const sizes::SizeProgram::Instruction& x = unwritten.mapped();
        const std::string left = (*this)(x.left);
        const std::string right = (*this)(x.right);
        if (language_ == Language::javascript) {
            out_.line("const {} = Op.{}({}, {});", name, name_of(x.op), left, right);
        } else {
            out_.line("const std::int64_t {} = apply<Op::{}>({}, {});", name, name_of(x.op), left,
                      right);
        }
    }
    return name;
}

void SizeWriter::write_checks() {
    constexpr std::array failures = {"!=", "==", "<"};  // by kind
    // The program starts with the two bounds of each symbol.
    for (const auto& check : std::span(program_.checks()).subspan(2 * symbol_count_)) {
        out_.line("if ({} {} {}) return false;", (*this)(check.tested),
                  failures[static_cast<int>(check.kind)], literal(0));
    }
}

}  // namespace fusile::aot
