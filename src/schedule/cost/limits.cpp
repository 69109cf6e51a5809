#include "schedule/cost/limits.hpp"

#include "base/types/error.hpp"
#include "base/types/text.hpp"

namespace fusile::schedule {
namespace {

bool needs_math_library(ir::Op op) {
    return ir::info(op).accuracy == ir::Accuracy::approximate && op != ir::Op::hypot &&
           op != ir::Op::rhypot;
}

}  // namespace

void require_supported(const ir::Kernel& code, std::string_view name, const Target& target) {
    for (const ir::Instruction& x : code.instructions) {
        if (x.dtype != float64) continue;
        if (!target.features.float64)
            fail<TypeError>("{}: this device has no float64; use float", name);
        if (x.kind == ir::Kind::apply && needs_math_library(x.op) && !target.features.float64_math)
            fail<TypeError>("{}: this device has no {} of float64; use float", name,
                            ir::info(x.op).name);
    }
}

void require_supported(const graph::Program& program, const BuiltNest& built,
                       const Target& target) {
    const auto require_dtype = [&](graph::ValueId value) {
        if (real_like(program.type(value).dtype) != float64 || target.features.float64) return;
        fail<TypeError>(
            "{}: this device has no float64; convert the tensor with astype before moving it there",
            describe(program, value));
    };
    for (const NestBuffer& buffer : built.nest.buffers) {
        require_dtype(buffer.value);
        const Dim bytes = program.type(buffer.value).bytes();
        if (bytes <= target.max_tensor_bytes()) continue;
        fail<MemoryError>("{} takes {}, and the device's limit for one tensor is {}",
                          describe(program, buffer.value), format_bytes(example_of(bytes)),
                          format_bytes(target.max_tensor_bytes()));
    }
    for (const int number : built.operations) {
        const graph::Operation& operation = program.operations[number];
        require_dtype(operation.first_result);
        if (const ir::Function* function = function_of(operation.primitive))
            require_supported(function->body, operation.origin.op, target);
        const auto* elementwise = std::get_if<graph::Elementwise>(&operation.primitive);
        if (elementwise != nullptr && needs_math_library(elementwise->op) &&
            real_like(program.type(operation.first_result).dtype) == float64 &&
            !target.features.float64_math) {
            fail<TypeError>(
                "{}: this device has float64 for arithmetic and sqrt alone; use float32, or "
                "another device",
                describe(program, operation.first_result));
        }
    }
}

void require_launchable(std::string_view name, const Dim& groups, const Dim& iterations,
                        const Target& target) {
    if (groups > target.max_groups) {
        fail<DeviceError>("{}: it needs {} groups, and the device's limit is {}", name,
                          example_of(groups), target.max_groups);
    }
    if (iterations > target.max_iterations) {
        fail<DeviceError>(
            "{}: one invocation could loop {} times, and the device's limit is {}; work on shorter "
            "pieces",
            name, example_of(iterations), target.max_iterations);
    }
}

}  // namespace fusile::schedule
