#include <algorithm>
#include <set>

#include <fusile/lambda.hpp>

#include "base/types/error.hpp"
#include "base/types/names.hpp"
#include "kernel/ir/function.hpp"
#include "kernel/passes/pipeline.hpp"
#include "kernel/print/printer.hpp"

namespace fusile::detail {
namespace {

// The words of OpenCL C and WGSL that a user is likely to try, and what the generated code calls.
constexpr std::string_view reserved_words =
    " alias array at_run_time bitcast clz constant discard f16 f32 fabs filter fn from global half"
    " i32 inverseSqrt kernel let local loop main max min mod override ptr ref round self shared"
    " target type u32 uchar uint ulong use ushort var ";

// The ops that every dialect writes without a function of their name.
constexpr std::string_view unnamed_ops =
    " add cast complex divide floor_divide imag multiply quotient real subtract truncate ";

bool is_taken(const std::string& name) {
    for (int op = 0; op < ir::op_count; ++op) {
        const std::string function(ir::info(static_cast<ir::Op>(op)).name);
        if (is_among_words(function, unnamed_ops)) continue;
        if (name == function || name == function + 'f') return true;
    }
    return is_reserved_in_c(name) || is_among_words(name, reserved_words);
}

void claim_name(const std::string& name, std::set<std::string>& claimed) {
    if (!is_identifier(name))
        fail<ValueError>("to_source: '{}' is no name; use letters, digits and underscores", name);
    if (is_taken(name) || !claimed.insert(name).second)
        fail<ValueError>("to_source: the name '{}' is taken; choose another", name);
}

bool has_function(Language language, ir::Op op) {
    using enum ir::Op;
    const auto is_among = [&](std::initializer_list<ir::Op> ops) {
        return std::ranges::count(ops, op) != 0;
    };
    if (language == Language::wgsl) {
        return is_among({rsqrt, exp, exp2, log, log2, sin, cos, tan, asin, acos, atan, atan2, sinh,
                         cosh, tanh, asinh, acosh, atanh});
    }
    if (op == rsqrt) return language != Language::c;
    return is_among({rhypot, erfinv}) ? language == Language::cuda
                                      : op == hypot || !ir::is_derived(op);
}

Target target_for(Language language) {
    Target target;
    Features& has = target.features;
    for (int op = 0; op < ir::op_count; ++op)
        has.own_functions[op] = has_function(language, static_cast<ir::Op>(op));
    has.mul_hi = language == Language::cuda || language == Language::opencl;
    if (language == Language::wgsl) has.narrow_integers = has.int64 = has.remainders = false;
    return target;
}

void require_portable_wgsl(const ir::Function& function) {
    for (const ir::Instruction& x : function.body.instructions) {
        const bool is_in_signature = x.kind == ir::Kind::parameter || x.kind == ir::Kind::result;
        if (x.dtype == float64 || (is_in_signature && x.dtype != bool_ && itemsize(x.dtype) != 4))
            fail<TypeError>("to_source: WGSL has no {}; use float, 32-bit integers and bool",
                            x.dtype);
    }
}

}  // namespace

std::string to_source(const ir::Function& function, Language language,
                      const SourceOptions& options) {
    const std::size_t count = function.parameters.size();
    if (!options.parameters.empty() && options.parameters.size() != count)
        fail<ValueError>("to_source: {} names were given for {} parameters",
                         options.parameters.size(), count);
    if (language == Language::wgsl) require_portable_wgsl(function);

    std::set<std::string> claimed;
    claim_name(options.name, claimed);
    std::vector<source::Parameter> parameters;
    for (std::size_t i = 0; i < count; ++i) {
        const std::string name = !options.parameters.empty() ? options.parameters[i]
                                 : count == 1                ? "x"
                                                             : fmt::format("x{}", i);
        claim_name(parameters.emplace_back(source::Parameter{name, function.parameters[i]}).name,
                   claimed);
    }
    std::vector<source::Parameter> results;
    for (const DType dtype : function.results) {
        std::string name = fmt::format("result{}", results.size());
        while (claimed.contains(name)) name += '_';
        results.push_back({name, dtype});
    }
    const std::array dialects = {source::c99_dialect, source::cuda_dialect, source::opencl_dialect,
                                 source::wgsl_dialect};
    return source::print_function(lower::lower(function.body, target_for(language)),
                                  dialects.at(static_cast<int>(language))(), options.name,
                                  parameters, results);
}

}  // namespace fusile::detail
