// Tracing a user's kernel for one device, or for all.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <fusile/kernel.hpp>

#include "kernel/dsl/memory.hpp"
#include "kernel/frontend/tracer.hpp"

namespace fusile::frontend {

/// Everything that a trace depends on, apart from the lambda and the device.
struct KernelVariant {
    std::array<int, 3> group = {1, 1, 1};
    int grid_axes = 1;
    int vector_width = 1;
    bool check_bounds = true;
    bool is_portable = false;
    std::vector<int> ndims;  // by parameter
};

/// What a launch argument holds.
struct Quantity {
    enum class Of : std::uint8_t {
        number,
        size,
        bound,
        extent,
        stride,
        group_count,
        global_size,
        tensor_map,  // its axis counts the arguments that TensorMap describes
    };

    Of what;
    DType dtype;
    int parameter = 0;
    int axis = 0;

    friend auto operator<=>(const Quantity&, const Quantity&) = default;
};

/// The format and the argument types of one `debug_print`.
struct LogLine {
    std::string format;
    std::vector<DType> values;
};

/// Its buffers are the tensor parameters; then the log, if it prints; then the status words, if it
/// checks accesses. In that case its last argument, beyond these, is the number of its word.
struct TracedKernel {
    ir::Kernel code;
    std::vector<Quantity> arguments;
    std::vector<LogLine> log_lines;
    std::vector<CallSite> checked_accesses;  // a fault is reported as its place here, plus 1
    /// What `Instruction::site` counts, where the checks are left to others. The first is unknown.
    std::vector<CallSite> lines = {CallSite()};
};

/// One of the kernel's arrays, as the user sees it.
struct UserArray {
    lang::Array storage;
    ir::Space space;
    int width = 1;
    int parameter = 0;  // of a buffer
    Shape shape = {};   // in vectors; a buffer's has only its rank
};

class KernelTracer {
public:
    KernelTracer(const std::string& name, const Target& target, const KernelVariant& variant,
                 std::span<const detail::KernelParameter> parameters)
        : name_(name), target_(target), variant_(variant), parameters_(parameters) {}

    /// Throws ValueError or TypeError if the device cannot run what `body` traces.
    TracedKernel trace(detail::Callback<void()> body) &&;

    /// Throws ValueError outside a kernel.
    static KernelTracer& current(std::string_view what) { return Tracer::current().kernel(what); }

    const Target& target() const { return target_; }
    const KernelVariant& variant() const { return variant_; }
    const detail::KernelParameter& parameter(int position) const { return parameters_[position]; }
    int invocations() const { return variant_.group[0] * variant_.group[1] * variant_.group[2]; }
    int width_of(int declared) const {
        return declared == launch_width ? variant_.vector_width : declared;
    }

    lang::Expr argument(Quantity quantity);

    detail::ArrayId add(UserArray array);
    const UserArray& array(int number) const { return arrays_[number]; }
    const UserArray& array(detail::ArrayId id) const;

    /// Whether accesses are checked later: by the device, or when a portable kernel is planned.
    bool leaves_checks() const { return variant_.is_portable || target_.features.finds_faults; }
    /// Whether an access needs to know that it is within bounds.
    bool wants_bounds() const { return variant_.check_bounds || leaves_checks(); }
    /// Emits a report of the access unless it is within bounds. Returns whether it may go ahead.
    lang::Expr admit(lang::Expr is_within, CallSite site);
    /// Attributes what is traced next to this source line.
    void come_from(CallSite site);
    /// Does the same for a subgroup op, and checks that the group is made of whole subgroups.
    void enter_subgroup_op(CallSite site);

    /// Adds a line to the log. Returns the log's buffer and the line's number.
    std::pair<const lang::Array&, int> add_log_line(LogLine line);

private:
    const std::string& name_;
    const Target& target_;
    const KernelVariant& variant_;
    std::span<const detail::KernelParameter> parameters_;
    TracedKernel traced_;
    std::map<Quantity, lang::Expr> arguments_;
    std::vector<UserArray> arrays_;
    std::optional<lang::Array> log_;
    std::optional<ir::Id> fault_;
};

}  // namespace fusile::frontend
