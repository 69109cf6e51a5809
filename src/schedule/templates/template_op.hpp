// Template kernels: scans, sorts, FFTs, eliminations and attention. Each of these ops reads whole
// tensors from memory, unless it is an FFT with a prologue, and has kernels written for it rather
// than fused from a nest. Calls to libraries are planned here too.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernel/dsl/control.hpp"
#include "kernel/dsl/memory.hpp"
#include "loops/lower/tiles.hpp"
#include "schedule/fusion/access.hpp"
#include "schedule/fusion/fusion.hpp"
#include "schedule/loops.hpp"
#include "schedule/planner.hpp"

namespace fusile::schedule {

/// A slot of the plan, and what it holds.
struct Storage {
    int slot = 0;
    DType dtype = float32;
    Dim size = 0;
};

struct TemplateKernel {
    std::string name;
    std::string schedule;  // for `explain`
    Dim groups = 1;
    int group_size = 1;
    Estimate work = 0;   // in additions
    Dim iterations = 1;  // the most that one thread loops
    std::vector<Storage> reads = {};
    std::vector<Storage> writes;
    /// 64-bit indices need no widening in an address, but a vector holds only half as many.
    bool prefers_wide_indices = false;
    /// Whether a CPU's unmasked stores write whole vectors at multiples of their size.
    bool stores_aligned_vectors = false;
    /// Whether a group's threads read each other's writes to its first result, across barriers.
    bool shares_through_memory = false;
    bool flushes_subnormals = false;
};

/// The arrays and arguments that a template kernel is traced with.
struct Bindings {
    std::vector<lang::Array> reads;
    std::vector<lang::Array> writes;
    Arguments& arguments;

    lang::Expr group() const { return lang::group_id(arguments.index_dtype()); }
    lang::Expr local() const { return lang::local_id(arguments.index_dtype()); }
};

/// An op of a program that is being planned as template kernels, or as a call to a library.
class TemplateOp {
public:
    TemplateOp(const Program& program, const FusedGroup& group, const Operation& operation,
               const Numbering& numbering, const Target& target, const LibraryTest& has_library,
               PlanWriter& writer)
        : program_(program),
          group_(group),
          operation_(operation),
          numbering_(numbering),
          status_word_(numbering.checks[program.values[operation.first_result].operation]),
          target_(target),
          has_library_(has_library),
          writer_(writer) {}

    void plan();

    const Target& target() const { return target_; }
    const Numerics& options() const { return operation_.origin.numerics; }
    bool is_on_cpu() const { return target_.processor == Processor::cpu; }
    const Program& program() const { return program_; }
    const FusedGroup& group() const { return group_; }
    const Numbering& numbering() const { return numbering_; }

    Storage storage_of(ValueId value) const;
    /// Where an operand's elements lie in its storage.
    graph::Layout layout(int operand) const {
        return place_of_operand(program_, operation_, operand).layout;
    }
    const lang::Array& array(const Bindings& bound, int operand) const;
    /// The value of an operand that has no axes.
    lang::Expr scalar(const Bindings& bound, int operand) const;
    /// The operands that are in memory.
    std::vector<Storage> operands() const;
    std::vector<Storage> results() const;
    Storage temporary(DType dtype, const Dim& size) const;
    Storage zeros(DType dtype, const Dim& size) const;
    /// A table that the plan's ops share by its name. The first to want it has `fill` called.
    Storage table(const std::string& name, DType dtype, std::int64_t size,
                  const std::function<void(const Storage&)>& fill) const;

    void launch(const TemplateKernel& kernel,
                const std::function<void(const Bindings&)>& body) const;

    bool has_library(const runtime::BasicLibraryCall<Dim>& call) const {
        return has_library_ && options().vendor_libraries && has_library_(call);
    }
    void call_library(const runtime::BasicLibraryCall<Dim>& call, std::vector<Storage> reads,
                      std::vector<Storage> writes) const;

private:
    void leave_to_host(const graph::Factorise& factorise) const;
    void leave_to_ranks(const graph::Collective& collective) const;
    StepReport report(const TemplateKernel& kernel, SizedText layout) const;

    const Program& program_;
    const FusedGroup& group_;
    const Operation& operation_;
    const Numbering& numbering_;
    int status_word_;  // if the operation has one
    const Target& target_;
    const LibraryTest& has_library_;
    PlanWriter& writer_;
};

void plan_scan(const TemplateOp& op, const graph::Scan& scan);
void plan_sort(const TemplateOp& op, const graph::Sort& sort);
void plan_fft(const TemplateOp& op);
void plan_elimination(const TemplateOp& op, const graph::Elimination& elimination);
/// Eliminates in the result, which already holds the last operand, if a library takes the call.
bool try_library(const TemplateOp& op, const graph::Elimination& elimination);
void plan_row_map(const TemplateOp& op, const graph::RowMap& map);
void plan_attention(const TemplateOp& op, const graph::Attention& attention);
void plan_attention_vjp(const TemplateOp& op, const graph::Attention& attention);

}  // namespace fusile::schedule
