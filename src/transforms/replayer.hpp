#pragma once

#include <list>
#include <memory>

#include <fusile/explain.hpp>
#include <fusile/options.hpp>

#include "api/index_check.hpp"
#include "base/os/fork.hpp"
#include "runtime/executable.hpp"
#include "schedule/variant.hpp"
#include "transforms/lowering.hpp"

namespace fusile::transforms {

/// A traced function that runs on new buffers without any graph. Thread-safe.
class Replayer {
public:
    /// `closure` is of the tensors that are not empty, both arguments and results. Its sizes may be
    /// expressions of `symbols`, where `guards` hold.
    Replayer(const Call& call, Closure closure, Sieve results, Device device,
             std::vector<Dim> symbols = {}, std::span<const sizes::Guard> guards = {});

    /// The arguments are evaluated. One whose buffer nothing else holds may be overwritten.
    Tensors run(const Call& call, const Tensors& arguments, std::span<const Scalar> numbers) const {
        return *run_at(call, arguments, numbers, {});
    }
    /// At these values of the symbols. Nothing, if its plan does not serve them.
    std::optional<Tensors> try_run(const Call& call, const Tensors& arguments,
                                   const Shape& symbols) const {
        return run_at(call, arguments, {}, symbols);
    }
    /// What a run would launch, or nothing if its plan does not serve these symbols. The arguments
    /// may be pending.
    std::optional<Explanation> explain(const Tensors& arguments, const Shape& symbols) const;

private:
    std::optional<Tensors> run_at(const Call& call, const Tensors& arguments,
                                  std::span<const Scalar> numbers, const Shape& symbols) const;

    /// One of the plan's scalars, which a number of the call gives.
    struct Patch {
        std::size_t scalar = 0;
        int number = 0;
        DType dtype = bool_;
    };

    /// What one call at a time works with.
    struct Frame {
        runtime::RunState state;
        std::vector<runtime::BufferPtr> inputs;
        std::vector<std::uint64_t> scalars;
        /// If there are symbols: the general plan at these values of them, or nothing.
        std::optional<runtime::Executable> executable;
        Shape symbols;

        void set_sizes(const schedule::Variant& general, const Shape& values);
    };

    /// The plan for one choice of donated buffers.
    struct Variant {
        Flags is_donated;
        std::shared_ptr<const runtime::Executable> executable;  // if there are no symbols
        std::optional<schedule::Variant> general = {};  // if there are, and planning succeeded
        std::list<Frame> idle = {};
    };

    /// With a Frame for the caller alone.
    std::shared_ptr<Variant> check_out(const Flags& is_donated, std::list<Frame>& frame) const;
    std::shared_ptr<Variant> plan(Flags is_donated) const;
    graph::Program donating(const Flags& is_donated) const;
    bool can_donate(const Tensor& x) const;
    void check_in(Variant& variant, std::list<Frame>& frame) const;
    IndexChecks open_checks(const Tensors& arguments) const;
    // These take the registers of `sizes_`.
    void add_checks(IndexChecks& checks, runtime::BufferPtr words, const Shape& registers) const;
    Tensors results_in(const Call& call, std::span<runtime::BufferPtr> buffers,
                       const IndexChecks& checks, const Shape& registers) const;

    Closure closure_;
    Sieve results_;
    Device device_;
    std::vector<Dim> symbols_;
    sizes::SizeProgram sizes_;                      // with the trace's guards
    std::vector<std::vector<int>> result_extents_;  // its registers, if there are symbols
    std::vector<int> check_extents_;                // likewise
    bool has_fixed_checks_ = true;                  // so that a run may stand for an earlier one
    Options options_ = options();
    std::vector<std::uint64_t> scalars_;
    std::vector<Patch> patches_;
    std::shared_ptr<const std::vector<graph::CheckSite>> check_sites_;

    mutable os::Mutex mutex_;
    mutable std::list<std::shared_ptr<Variant>> variants_;  // the newest first
};

/// Throws ValueError inside a transform, where a call has no kernels of its own to explain.
void require_outside_traces(const Call& call);

/// Starts what is pending behind a replay's inputs.
void evaluate_inputs(const Tensors& tensors);

}  // namespace fusile::transforms
