#include <cmath>
#include <limits>
#include <vector>

#include "base/types/error.hpp"
#include "base/types/shape.hpp"
#include "base/types/text.hpp"
#include "kernel/ir/families.hpp"
#include "kernel/print/dialect.hpp"

namespace fusile::source {
namespace {

using ir::Kind;
using ir::Op;

constexpr std::string_view wgsl_run_time_helper =
    "// For what a constant expression cannot hold: infinities, NaN and 64-bit integers.\n"
    "fn at_run_time(bits: u32) -> u32 { return bits; }\n\n";

std::string wgsl_type(DType dtype, int width = 1) {
    expect(dtype == bool_ || itemsize(dtype) >= 4, "a narrow type reached WGSL");
    const char kind = is_float(dtype) ? 'f' : is_signed_integer(dtype) ? 'i' : 'u';
    std::string scalar = dtype == bool_ ? "bool" : fmt::format("{}{}", kind, bit_width(dtype));
    return width == 1 ? scalar : fmt::format("vec{}<{}>", width, scalar);
}

std::string wgsl_bitcast(const std::string& x, DType to) {
    return fmt::format("bitcast<{}>({})", wgsl_type(to), x);
}

// An integer changes its width before its signedness, which leaves a driver nothing to interpret.
std::string wgsl_conversion(const std::string& x, DType from, DType to) {
    if (from == bool_) return fmt::format("select({0}(0), {0}(1), {1})", wgsl_type(to), x);
    if (!is_integer(from) || !is_integer(to)) return fmt::format("{}({})", wgsl_type(to), x);
    return wgsl_bitcast(
        fmt::format("{}({})",
                    wgsl_type(is_signed_integer(from) ? signed_like(to) : unsigned_like(to)), x),
        to);
}

// There are no pointer casts, so an array is declared in one way for all its accesses.
struct Binding {
    Binding(const ir::Kernel& kernel, std::uint64_t number)
        : name(array_name(number)), array(kernel.arrays[number]) {
        const ir::ArrayUse use = use_of(kernel, number);
        is_atomic = use.has_atomics;
        // Writing one component of a vector may rewrite the others.
        const bool may_hold_vectors =
            array.space == ir::Space::input || (use.narrowest == use.widest && !is_atomic);
        width = may_hold_vectors ? use.widest : 1;
    }

    std::string element_type() const {
        return is_atomic ? fmt::format("atomic<{}>", wgsl_type(array.dtype))
                         : wgsl_type(array.dtype, width);
    }

    std::string whole(const std::string& index) const {
        return fmt::format("{}[u32({}) / {}u]", name, index, width);
    }

    std::string scalar(const std::string& index, int offset) const {
        if (width > 1)
            return fmt::format("{}[u32({}) % {}u + {}u]", whole(index), index, width, offset);
        return offset == 0 ? fmt::format("{}[u32({})]", name, index)
                           : fmt::format("{}[u32({}) + {}u]", name, index, offset);
    }

    std::string name;
    ir::Array array;
    bool is_atomic = false;
    int width = 1;
};

std::string wgsl_access(const Binding& binding, const ir::Instruction& access, Operands x) {
    const std::string& index = x[ir::index_operand];
    const bool is_load = access.kind == Kind::load;
    if (access.kind == Kind::compare_exchange) {
        return fmt::format("compare_exchange_{}(u32({}), {}, {})", binding.name, index,
                           x[ir::expected_operand], x[ir::value_operand]);
    }
    if (is_atomic(access.kind)) {
        return fmt::format("atomic{}(&{}, {})",
                           access.kind == Kind::atomic ? atomic_name(access.op) : "Exchange",
                           binding.scalar(index, 0), x[ir::value_operand]);
    }
    if (access.width > 1 && access.width == binding.width) {
        return is_load ? binding.whole(index)
                       : fmt::format("{} = {}", binding.whole(index), x[ir::value_operand]);
    }
    std::vector<std::string> each;
    for (int i = 0; i < access.width; ++i) {
        const std::string place = binding.scalar(index, i);
        if (is_load) {
            each.push_back(binding.is_atomic ? fmt::format("atomicLoad(&{})", place) : place);
            continue;
        }
        const std::string value = access.width == 1
                                      ? x[ir::value_operand]
                                      : fmt::format("{}[{}]", x[ir::value_operand], i);
        each.push_back(binding.is_atomic ? fmt::format("atomicStore(&{}, {})", place, value)
                                         : fmt::format("{} = {}", place, value));
    }
    if (!is_load || access.width == 1) return join(each, "; ");
    return fmt::format("{}({})", wgsl_type(access.dtype, access.width), join(each, ", "));
}

// WGSL has only a weak compare-and-swap, which may fail although the values are equal.
void write_compare_exchange(LineWriter& out, const Binding& binding) {
    out.line("fn compare_exchange_{0}(index: u32, expected: {1}, value: {1}) -> {1} {{",
             binding.name, wgsl_type(binding.array.dtype));
    out.line("    var found = atomicCompareExchangeWeak(&{}[index], expected, value);",
             binding.name);
    out.line("    while (!found.exchanged && found.old_value == expected) {{");
    out.line("        found = atomicCompareExchangeWeak(&{}[index], expected, value);",
             binding.name);
    out.line("    }}\n    return found.old_value;\n}}");
}

std::string wgsl_argument(const ir::Instruction& argument) {
    const std::uint64_t word = argument.immediate + 1;
    const auto half = [&](std::uint64_t which) {
        return fmt::format("launch[{}].{}", word / 2, "xyzw"[word % 2 * 2 + which]);
    };
    if (argument.width == 2) return fmt::format("vec2<u32>({}, {})", half(0), half(1));
    if (itemsize(argument.dtype) < 8) return wgsl_bitcast(half(0), argument.dtype);
    return wgsl_bitcast(fmt::format("u64({}) | (u64({}) << 32u)", half(0), half(1)),
                        argument.dtype);
}

class WgslDialect final : public Dialect {
public:
    std::string head(const ir::Kernel& kernel) const override {
        LineWriter out;
        out.line("@group(0) @binding(0) var<uniform> launch: array<vec4<u32>, {}>;",
                 kernel.arguments.size() / 2 + 1);
        int bound = 0;
        for (std::size_t i = 0; i < kernel.arrays.size(); ++i) {
            const Binding binding(kernel, i);
            if (!is_buffer(binding.array.space)) {
                out.line("var<{}> {}: array<{}, {}>;",
                         binding.array.space == ir::Space::shared ? "workgroup" : "private",
                         binding.name, binding.element_type(),
                         ceil_div(binding.array.length, binding.width));
            } else {
                out.line("@group(0) @binding({}) var<storage, {}> {}: array<{}>;", ++bound,
                         binding.array.space == ir::Space::input ? "read" : "read_write",
                         binding.name, binding.element_type());
            }
            if (use_of(kernel, i).has_compare_exchange) write_compare_exchange(out, binding);
        }
        out.line("\n{}", wgsl_run_time_helper);
        out.line("@compute @workgroup_size({})", kernel.group_size);
        out.line(
            "fn {}(@builtin(workgroup_id) place: vec3<u32>, @builtin(num_workgroups) grid: "
            "vec3<u32>,",
            kernel.name);
        out.line("        @builtin(local_invocation_index) local_id: u32) {{");
        out.line("    let group_id = place.y * grid.x + place.x;");
        return out.text() + "    if (group_id >= launch[0].x) { return; }";
    }

    std::string function_head(const std::string& name, std::span<const Parameter> parameters,
                              std::span<const Parameter> results) const override {
        std::vector<std::string> list;
        for (const Parameter& x : parameters)
            list.push_back(fmt::format("{}: {}", x.name, wgsl_type(x.dtype)));
        if (results.size() == 1)
            return fmt::format("fn {}({}) -> {} {{", name, join(list, ", "),
                               wgsl_type(results[0].dtype));
        for (const Parameter& x : results)
            list.push_back(fmt::format("{}: ptr<function, {}>", x.name, wgsl_type(x.dtype)));
        return fmt::format("fn {}({}) {{", name, join(list, ", "));
    }

    std::string_view helpers_for(std::string_view function) const override {
        return function.find("at_run_time(") != std::string_view::npos ? wgsl_run_time_helper : "";
    }

    std::string type(DType dtype, int width) const override { return wgsl_type(dtype, width); }

    std::string literal(Number number) const override {
        const DType dtype = number.dtype;
        if (dtype == bool_) return to_string(number);
        const bool is_wide = itemsize(dtype) == 8;
        if (is_float(dtype) && std::isfinite(number.as_double())) {
            // The shortest decimal for the largest float32 is slightly too large, and browsers
            // refuse it.
            const bool is_largest =
                std::abs(number.as_double()) == std::numeric_limits<float>::max();
            const std::string text =
                to_string(is_largest ? number.cast(float64) : number) + (is_wide ? "lf" : "f");
            return text[0] == '-' ? '(' + text + ')' : text;
        }
        if (is_float(dtype) || is_wide) {
            const std::string low = fmt::format("at_run_time({:#x}u)", number.bits & 0xffffffff);
            return wgsl_bitcast(
                is_wide ? fmt::format("{:#x}lu | u64({})", number.bits >> 32 << 32, low) : low,
                dtype);
        }
        // No suffix is used, because the least int32 would be the negation of a literal that
        // overflows.
        return dtype == int32 ? fmt::format("i32({})", to_string(number)) : to_string(number) + 'u';
    }

    std::string declaration(const std::string& name, const std::string& type,
                            bool is_mutable) const override {
        return fmt::format("{} {}: {}", is_mutable ? "var" : "let", name, type);
    }

    std::optional<std::string> op(Op op, Operands x, DType operand, DType result) const override {
        const auto call = [&](std::string_view name) {
            return fmt::format("{}({})", name, join(x, ", "));
        };
        switch (op) {
        case Op::cast:
        case Op::truncate: return wgsl_conversion(x[0], operand, result);
        case Op::bitcast: return wgsl_bitcast(x[0], result);
        case Op::select: return fmt::format("select({}, {}, {})", x[2], x[1], x[0]);
        case Op::negative:
            return is_float(result)
                       ? std::nullopt
                       : std::optional(fmt::format("{}(0) - {}", wgsl_type(result), x[0]));
        case Op::shift_left: return fmt::format("{} << u32({})", x[0], x[1]);
        case Op::shift_right: return fmt::format("{} >> u32({})", x[0], x[1]);
        case Op::less:
            return operand == bool_ ? std::optional(fmt::format("!{} && {}", x[0], x[1]))
                                    : std::nullopt;
        case Op::less_equal:
            return operand == bool_ ? std::optional(fmt::format("!{} || {}", x[0], x[1]))
                                    : std::nullopt;
        case Op::fence: {
            // The high half of the number of groups is 0, which the driver cannot know.
            const DType word = unsigned_like(result);
            return wgsl_bitcast(
                fmt::format("{} | {}(launch[0].y)", wgsl_bitcast(x[0], word), wgsl_type(word)),
                result);
        }
        case Op::minimum: return call("min");
        case Op::maximum: return call("max");
        case Op::popcount: return call("countOneBits");
        case Op::count_leading_zeros: return call("countLeadingZeros");
        case Op::rint: return call("round");
        case Op::rsqrt: return call("inverseSqrt");
        case Op::isnan: return fmt::format("(bitcast<u32>({}) & 0x7fffffffu) > 0x7f800000u", x[0]);
        case Op::copysign:
            return fmt::format("select(abs({0}), -abs({0}), (bitcast<i32>({1}) < 0))", x[0], x[1]);
        case Op::abs:
        case Op::fma:
        case Op::floor:
        case Op::ceil:
        case Op::trunc:
        case Op::sqrt:
        case FUSILE_DERIVED_MATH_OPS:
        case FUSILE_RARER_MATH_OPS:
        case Op::exp:
        case Op::log:
        case Op::sin:
        case Op::cos:
        case Op::tanh:
        case Op::erf: return call(ir::info(op).name);
        case FUSILE_LOWERED_OPS:
        case FUSILE_TRUNCATED_DIVISION_OPS:
        case FUSILE_LOGIC_OPS:
        case Op::add:
        case Op::subtract:
        case Op::multiply:
        case Op::divide:
        case Op::mul_hi:
        case Op::dot_bytes:
        case Op::equal:
        case Op::not_equal: break;
        }
        return std::nullopt;
    }

    bool loads_never_fault() const override { return true; }

    std::string builtin(const ir::Kernel& kernel, const ir::Instruction& instruction,
                        Operands x) const override {
        switch (instruction.kind) {
        case Kind::argument: return wgsl_argument(instruction);
        case Kind::group_id: return wgsl_type(instruction.dtype) + "(group_id)";
        case Kind::local_id: return wgsl_type(instruction.dtype) + "(local_id)";
        case Kind::pack:
            return fmt::format("{}({})", wgsl_type(instruction.dtype, instruction.width),
                               join(x, ", "));
        case Kind::extract: return fmt::format("{}[{}]", x[0], instruction.immediate);
        case Kind::barrier:
            return reads_its_outputs(kernel) ? "storageBarrier(); workgroupBarrier()"
                                             : "workgroupBarrier()";
        case Kind::shuffle_xor:
            return fmt::format("subgroupShuffleXor({}, {}u)", x[0], instruction.immediate);
        case Kind::shuffle: return fmt::format("subgroupShuffle({}, u32({}))", x[0], x[1]);
        case Kind::ballot: return fmt::format("subgroupBallot({}).x", x[0]);
        case Kind::broadcast: return fmt::format("subgroupBroadcastFirst({})", x[0]);
        case FUSILE_ACCESS_KINDS:
            return wgsl_access({kernel, instruction.immediate}, instruction, x);
        case FUSILE_SCALAR_KINDS:
        case FUSILE_GRID_KINDS:
        case FUSILE_TENSOR_CORE_KINDS:
        case Kind::prefetch: break;
        }
        internal_error("an instruction has no spelling in WGSL");
    }
};

}  // namespace

const Dialect& wgsl_dialect() {
    static const auto& dialect = *new WgslDialect;
    return dialect;
}

}  // namespace fusile::source
