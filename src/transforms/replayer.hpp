#pragma once

#include <list>
#include <memory>

#include <fusile/options.hpp>

#include "api/index_check.hpp"
#include "base/os/fork.hpp"
#include "runtime/executable.hpp"
#include "transforms/lowering.hpp"

namespace fusile::transforms {

/// A traced function that runs on new buffers without any graph. Thread-safe.
class Replayer {
public:
    /// `closure` is of the tensors that are not empty, both arguments and results.
    Replayer(const Call& call, Closure closure, Sieve results, Device device);

    /// The arguments are evaluated. One whose buffer nothing else holds may be overwritten.
    Tensors run(const Call& call, const Tensors& arguments, std::span<const Scalar> numbers) const;

private:
    /// One of the plan's scalars, which a number of the call gives.
    struct Patch {
        std::size_t scalar = 0;
        int number = 0;
        DType dtype = bool_;
    };

    /// What one call at a time works with.
    struct Frame {
        runtime::Arena arena;
        std::vector<runtime::BufferPtr> inputs;
        std::vector<std::uint64_t> scalars;
    };

    /// The plan for one choice of the buffers that are given up.
    struct Variant {
        Flags is_donated;
        std::shared_ptr<const runtime::Executable> executable;
        std::list<Frame> idle = {};
    };

    /// With a Frame for the caller alone.
    std::shared_ptr<Variant> check_out(const Flags& is_donated, std::list<Frame>& frame) const;
    std::shared_ptr<Variant> plan(Flags is_donated) const;
    IndexChecks open_checks(const Tensors& arguments) const;

    Closure closure_;
    Sieve results_;
    Device device_;
    Options options_ = options();
    std::vector<std::uint64_t> scalars_;
    std::vector<Patch> patches_;
    std::shared_ptr<const std::vector<graph::CheckSite>> check_sites_;

    mutable os::Mutex mutex_;
    mutable std::list<std::shared_ptr<Variant>> variants_;  // the newest first
};

/// Starts what is pending behind a replay's inputs.
void evaluate_inputs(const Tensors& tensors);

}  // namespace fusile::transforms
