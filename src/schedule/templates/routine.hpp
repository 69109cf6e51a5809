// Scans, sorts, products, convolutions and attention. Each reads whole tensors from memory, and has
// kernels of its own.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"
#include "schedule/emit/arguments.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/planner.hpp"
#include "schedule/templates/epilogue.hpp"

namespace fusile::schedule {

/// A slot of the plan, and what it holds.
struct Storage {
    int slot = 0;
    DType dtype = float32;
    Dim size = 0;
};

struct RoutineKernel {
    std::string name;
    std::string schedule;  // for `explain`
    Dim groups = 1;
    int group_size = 1;
    Estimate work = 0;   // in additions
    Dim iterations = 1;  // the most that one thread loops
    std::vector<Storage> reads;
    std::vector<Storage> writes;
    /// Indices of 64 bits need no widening in an address, but halve a vector of them.
    bool prefers_wide_indices = false;
    /// Whether a CPU's unmasked stores are of whole vectors at multiples of their size.
    bool stores_aligned_vectors = false;
};

/// What a routine's kernel is traced with.
struct Bindings {
    std::vector<lang::Array> reads;
    std::vector<lang::Array> writes;
    Arguments& arguments;
    Epilogue::Writer epilogue = {};

    lang::Expr group() const { return lang::group_id(arguments.index_dtype()); }
    lang::Expr local() const { return lang::local_id(arguments.index_dtype()); }
};

/// One routine of a program, as it is being planned.
class Routine {
public:
    Routine(const Program& program, const Operation& operation, const Numbering& numbering,
            const Target& target, const LibraryTest& has_library, PlanWriter& writer)
        : program_(program),
          operation_(operation),
          numbering_(numbering),
          status_word_(numbering.checks[program.values[operation.first_result].operation]),
          target_(target),
          has_library_(has_library),
          writer_(writer) {}

    /// A product with an epilogue stores what that does, and not its own result.
    void plan(const Epilogue* epilogue = nullptr);

    const Target& target() const { return target_; }
    const Numerics& options() const { return operation_.origin.numerics; }
    bool is_on_cpu() const { return target_.processor == Processor::cpu; }

    /// Where an operand's elements lie in its storage.
    graph::Layout layout(int operand) const {
        return place_of_operand(program_, operation_, operand).layout;
    }
    /// The value of an operand that has no axes.
    lang::Expr scalar(const Bindings& bound, int operand) const;
    /// Those that are in memory.
    std::vector<Storage> operands() const;
    std::vector<Storage> results() const;
    Storage temporary(DType dtype, const Dim& size) const;
    Storage zeros(DType dtype, const Dim& size) const;

    void launch(const RoutineKernel& kernel,
                const std::function<void(const Bindings&)>& body) const;
    bool has_library(const runtime::BasicLibraryCall<Dim>& call) const;
    /// Leaves the whole routine to a library, if there is one for it.
    bool try_library(const runtime::BasicLibraryCall<Dim>& call, SizedText layout) const;

private:
    void leave_to_host(const graph::Factorise& factorise) const;
    void leave_to_ranks(const graph::Collective& collective) const;
    Storage storage_of(ValueId value) const;
    StepReport report(const RoutineKernel& kernel, SizedText layout) const;

    const Program& program_;
    const Operation& operation_;
    const Numbering& numbering_;
    int status_word_;  // if the operation has one
    const Target& target_;
    const LibraryTest& has_library_;
    PlanWriter& writer_;
    const Epilogue* epilogue_ = nullptr;
};

void plan_scan(const Routine& routine, const graph::Scan& scan);
void plan_sort(const Routine& routine, const graph::Sort& sort);
runtime::BasicMatmulCall<Dim> matmul_call(const Routine& routine);
void plan_matmul(const Routine& routine);
void plan_conv(const Routine& routine, const BasicConvolution<Dim>& conv);
void plan_attention(const Routine& routine, const graph::Attention& attention);
void plan_attention_vjp(const Routine& routine, const graph::Attention& attention);

}  // namespace fusile::schedule
