// "check" interprets kernels as they were traced, which makes it the oracle for the passes.
// "check:<back end>" interprets them as they are scheduled and lowered for that back end.
// "check:<back end>:small" has two compute units, which small tensors can fill.

#include "compile/backend.hpp"

#include <utility>

#include "backends/check/interpreter.hpp"
#include "base/types/error.hpp"
#include "kernel/ir/encoding.hpp"
#include "kernel/ir/text.hpp"
#include "runtime/host_driver.hpp"

namespace fusile::check {
namespace {

class InterpretedKernel final : public runtime::LoadedKernel {
public:
    InterpretedKernel(ir::Kernel kernel, const Target& target)
        : kernel_(std::move(kernel)), target_(target) {}

    void launch(const runtime::Launch& launch) const override {
        interpret(kernel_, launch, target_);
    }

private:
    ir::Kernel kernel_;
    const Target& target_;
};

class CheckDriver final : public runtime::HostDriver {
public:
    using HostDriver::HostDriver;

    std::unique_ptr<runtime::LoadedKernel> load(const runtime::KernelBinary& binary) override {
        return std::make_unique<InterpretedKernel>(ir::decode(binary.code), target());
    }
};

class Encoder final : public compile::Compiler {
public:
    std::string identity() const override { return "check"; }
    std::string source(const ir::Kernel& kernel) const override { return ir::to_string(kernel); }
    std::string compile(const ir::Kernel& kernel) const override { return ir::encode(kernel); }
};

class CheckBackend final : public compile::Backend {
public:
    std::vector<compile::DeviceListing> devices() override {
        return {
            {"", "an interpreter that looks for faults; check:<back end> imitates that back end"}};
    }

    compile::DeviceListing find(std::string_view selector) override {
        if (selector.empty()) return devices().front();
        return {std::string(selector), fmt::format("an interpreter that imitates {}", selector)};
    }

    std::unique_ptr<runtime::Driver> open(std::string_view selector) override {
        constexpr std::string_view small = ":small";
        const bool is_small = selector.ends_with(small);
        if (is_small) selector.remove_suffix(small.size());
        const std::size_t colon = selector.find(':');
        Backend& imitated =
            selector.empty() ? *this : compile::backend(std::string(selector.substr(0, colon)));
        Target target = colon == std::string_view::npos
                            ? imitated.typical_target()
                            : imitated.target_named(selector.substr(colon + 1));
        if (is_small) target.compute_units = 2;
        target.architecture = "check:" + target.architecture;
        target.features.finds_faults = true;
        return std::make_unique<CheckDriver>(std::move(target));
    }

    std::unique_ptr<compile::Compiler> compiler(const Target& /*target*/) override {
        return std::make_unique<Encoder>();
    }

    // A very small GPU, so that small tensors reach every schedule.
    Target typical_target() override {
        return {.architecture = "unlowered",
                .processor = Processor::gpu,
                .compute_units = 2,
                .subgroup_size = 4,
                .max_group_size = 16,
                .access_bytes = 16,
                .max_buffers = 16,
                .max_arguments = 128,
                .max_groups = 1 << 30,
                .max_buffer_bytes = 1 << 30,
                .shared_bytes = 16 << 10,
                .cache_bytes = 1 << 20,
                .max_user_group_size = 1024,
                .max_user_shared_bytes = 48 << 10,
                .features = {.grid_barriers = true, .interprets_everything = true}};
    }
};

}  // namespace
}  // namespace fusile::check

fusile::compile::Backend* fusile_create_backend() { return new fusile::check::CheckBackend; }
