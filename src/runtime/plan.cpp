// Plans as CBOR, behind a digest.

#include "runtime/plan.hpp"

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/overloaded.hpp"

namespace fusile::runtime {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelBinary, entry, code, group_size, shared_bytes, writes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ScalarBinding, argument, scalar)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaunchStep, kernel, groups, work, slots, arguments, scalars)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClearStep, slot)

namespace {

constexpr int format_version = 1;
constexpr std::size_t digest_length = 32;

Json step_to_json(const Step& step) {
    return std::visit(Overloaded{[](const LaunchStep& launch) {
                                     return Json{{"launch", launch}};
                                 },
                                 [](const ClearStep& clear) {
                                     return Json{{"clear", clear}};
                                 }},
                      step);
}

Step step_from_json(const Json& step) {
    if (step.contains("launch")) return step.at("launch").get<LaunchStep>();
    return step.at("clear").get<ClearStep>();
}

}  // namespace

std::string save_plan(const Plan& plan) {
    Json document = {{"format", format_version},        {"architecture", plan.architecture},
                     {"kernels", plan.kernels},         {"slot_bytes", plan.slot_bytes},
                     {"input_count", plan.input_count}, {"scalar_count", plan.scalar_count},
                     {"steps", Json::array()},          {"outputs", plan.outputs}};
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
    for (const Json& step : document.at("steps")) plan.steps.push_back(step_from_json(step));
    if (document.contains("status_slot")) plan.status_slot = document.at("status_slot").get<int>();
    return plan;
}

}  // namespace fusile::runtime
