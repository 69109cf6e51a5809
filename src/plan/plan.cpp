// Plans as CBOR, behind a digest.

#include "plan/plan.hpp"

#include <nlohmann/json.hpp>

#include "base/types/error.hpp"
#include "base/types/hash.hpp"
#include "base/types/overloaded.hpp"

namespace fusile {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convolution::Axis, input, window, output, stride, padding,
                                   dilation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Convolution, images, groups, inputs_per_group, outputs_per_group,
                                   axes, is_transposed)

}  // namespace fusile

namespace fusile::runtime {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelBinary, entry, code, group_size, shared_bytes, writes,
                                   flushes_subnormals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScalarBinding, argument, scalar)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchStep, kernel, groups, work, slots, arguments, scalars)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClearStep, slot)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FactorCall, kind, vectors, dtype, batches, rows, columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FactorStep, call, slots)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Transfer, kind, dtype, count, root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CollectiveCall, transfer, label, may_use_library)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CollectiveStep, call, slots)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoopStep, length, count, condition, counter, carried)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BranchStep, condition, if_true, if_false)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Matrices, offset, batch_stride, line_stride, is_column_major)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MatmulCall, dtype, batches, rows, columns, depth, left, right,
                                   may_use_tf32, flushes_subnormals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ConvCall, dtype, shape, may_use_tf32)

namespace {

constexpr int format_version = 1;
constexpr std::size_t digest_length = 32;

Json step_to_json(const Step& step) {
    if (const auto* launch = std::get_if<LaunchStep>(&step)) return {{"launch", *launch}};
    if (const auto* clear = std::get_if<ClearStep>(&step)) return {{"clear", *clear}};
    if (const auto* factor = std::get_if<FactorStep>(&step)) return {{"factor", *factor}};
    if (const auto* shared = std::get_if<CollectiveStep>(&step)) return {{"collective", *shared}};
    if (const auto* loop = std::get_if<LoopStep>(&step)) return {{"loop", *loop}};
    if (const auto* branch = std::get_if<BranchStep>(&step)) return {{"branch", *branch}};
    const auto& [call, slots] = std::get<LibraryStep>(step);
    if (const auto* matmul = std::get_if<MatmulCall>(&call))
        return {{"matmul", *matmul}, {"slots", slots}};
    return {{"conv", std::get<ConvCall>(call)}, {"slots", slots}};
}

Step step_from_json(const Json& step) {
    if (step.contains("launch")) return step.at("launch").get<LaunchStep>();
    if (step.contains("clear")) return step.at("clear").get<ClearStep>();
    if (step.contains("factor")) return step.at("factor").get<FactorStep>();
    if (step.contains("collective")) return step.at("collective").get<CollectiveStep>();
    if (step.contains("loop")) return step.at("loop").get<LoopStep>();
    if (step.contains("branch")) return step.at("branch").get<BranchStep>();
    if (step.contains("matmul"))
        return LibraryStep{step.at("matmul").get<MatmulCall>(), step.at("slots")};
    return LibraryStep{step.at("conv").get<ConvCall>(), step.at("slots")};
}

}  // namespace

std::vector<int*> slots_of(Step& step) {
    std::vector<int*> slots;
    const auto add = [&](std::span<int> some) {
        for (int& slot : some) slots.push_back(&slot);
    };
    std::visit(Overloaded{[&](LaunchStep& launch) { add(launch.slots); },
                          [&](LibraryStep& call) { add(call.slots); },
                          [&](FactorStep& factor) { add(factor.slots); },
                          [&](CollectiveStep& collective) { add(collective.slots); },
                          [&](ClearStep& clear) { slots.push_back(&clear.slot); },
                          [&](BranchStep& branch) { slots.push_back(&branch.condition); },
                          [&](LoopStep& loop) {
                              if (loop.condition >= 0) slots.push_back(&loop.condition);
                              for (auto& pair : loop.carried) add(pair);
                          }},
               step);
    return slots;
}

std::string save_plan(const Plan& plan) {
    Json document = {{"format", format_version},        {"architecture", plan.architecture},
                     {"kernels", plan.kernels},         {"slot_bytes", plan.slot_bytes},
                     {"input_count", plan.input_count}, {"scalar_count", plan.scalar_count},
                     {"steps", Json::array()},          {"outputs", plan.outputs},
                     {"aliases", plan.aliases}};
    for (const Step& step : plan.steps) document["steps"].push_back(step_to_json(step));
    if (plan.status_slot) document["status_slot"] = *plan.status_slot;
    std::string body;
    Json::to_cbor(document, body);
    return to_string(digest_of(body)) + body;
}

Plan load_plan(std::string_view bytes) {
    const std::string_view body = bytes.substr(std::min(digest_length, bytes.size()));
    if (!bytes.starts_with(to_string(digest_of(body)))) {
        throw ValueError("these bytes are not a saved plan, or are damaged");
    }
    const Json document = Json::from_cbor(body);
    if (const int format = document.at("format"); format != format_version) {
        fail<ValueError>("the plan has format {}, and this Fusile reads {}", format,
                         format_version);
    }
    Plan plan;
    document.at("architecture").get_to(plan.architecture);
    document.at("kernels").get_to(plan.kernels);
    document.at("slot_bytes").get_to(plan.slot_bytes);
    document.at("input_count").get_to(plan.input_count);
    document.at("scalar_count").get_to(plan.scalar_count);
    document.at("outputs").get_to(plan.outputs);
    document.at("aliases").get_to(plan.aliases);
    for (const Json& step : document.at("steps")) plan.steps.push_back(step_from_json(step));
    if (document.contains("status_slot")) plan.status_slot = document.at("status_slot").get<int>();
    return plan;
}

}  // namespace fusile::runtime
