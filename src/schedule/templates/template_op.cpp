#include "schedule/templates/template_op.hpp"

#include <algorithm>

#include "base/types/error.hpp"
#include "base/types/overloaded.hpp"
#include "kernel/dsl/trace.hpp"
#include "schedule/contractions.hpp"
#include "schedule/cost/limits.hpp"
#include "schedule/loop_watch.hpp"
#include "schedule/policy/policy.hpp"
#include "schedule/templates/library_attention.hpp"

namespace fusile::schedule {
namespace {

std::vector<int> slots_of(const std::vector<Storage>& all) {
    std::vector<int> slots;
    for (const Storage& storage : all) slots.push_back(storage.slot);
    return slots;
}

SizedText describe_call(const runtime::BasicLibraryCall<Dim>& call) {
    if (const auto* x = std::get_if<runtime::BasicMatmulCall<Dim>>(&call))
        return {"{} of {} x {} by {} x {}", {x->batches, x->rows, x->k, x->k, x->columns}};
    if (const auto* x = std::get_if<runtime::BasicEliminationCall<Dim>>(&call))
        return {"{} of order {}", {x->batches, x->order}};
    if (const auto* x = std::get_if<runtime::BasicAttentionCall<Dim>>(&call))
        return {"{} heads of {} queries and {} keys", {x->batches * x->heads, x->queries, x->keys}};
    const graph::ConvShape& conv = std::get<runtime::BasicConvCall<Dim>>(call).shape;
    const auto& [down, across] = conv.axes;
    return {"{} of {} x {}, windows of {} x {}",
            {conv.images, down.input, across.input, down.window, across.window}};
}

}  // namespace

void TemplateOp::plan() {
    std::visit(
        Overloaded{
            [&](const graph::Scan& scan) { plan_scan(*this, scan); },
            [&](const graph::Sort& sort) { plan_sort(*this, sort); },
            [&](const graph::Fft&) { plan_fft(*this); },
            [&](const graph::Elimination& elimination) { plan_elimination(*this, elimination); },
            [&](const graph::RowMap& map) { plan_row_map(*this, map); },
            [&](const OneOf<graph::Matmul, graph::Conv> auto&) {
                call_library(library_call_of(program_, operation_), operands(), results());
            },
            [&](const graph::Attention& attention) {
                if (!try_attention_library(*this, program_, operation_))
                    plan_attention(*this, attention);
            },
            [&](const graph::AttentionVjp& vjp) {
                if (vjp.is_for_library)
                    return plan_attention_vjp_in_library(*this, program_, operation_);
                plan_attention_vjp(*this, vjp.attention);
            },
            [&](const graph::Factorise& factorise) { leave_to_host(factorise); },
            [&](const graph::Collective& collective) { leave_to_ranks(collective); },
            [](const OneOf<graph::Input, graph::Constant, graph::Iota, graph::Empty,
                           graph::Elementwise, graph::Map, graph::Reshape, graph::Permute,
                           graph::Expand, graph::Slice, graph::AsStrided, graph::Pad, graph::Concat,
                           graph::Reduce, graph::Gather, graph::Scatter, graph::UpdateSlice,
                           graph::Launch, graph::Control, graph::Copy, graph::Parameter,
                           graph::Detach, graph::Composite> auto&) {
                internal_error("a primitive has no template kernel");
            },
            [](const graph::Structured auto&) { internal_error("a trace reached a plan"); }},
        operation_.primitive);
}

void TemplateOp::call_library(const runtime::BasicLibraryCall<Dim>& call,
                              std::vector<Storage> reads, std::vector<Storage> writes) const {
    const TemplateKernel whole{.name = operation_.origin.op,
                               .schedule = "library call",
                               .reads = std::move(reads),
                               .writes = std::move(writes)};
    writer_.add(runtime::LibraryStep{call, slots_of(whole.reads), slots_of(whole.writes)},
                report(whole, describe_call(call)));
}

void TemplateOp::leave_to_host(const graph::Factorise& factorise) const {
    const TemplateKernel whole{.name = operation_.origin.op,
                               .schedule = "LAPACK on the host",
                               .reads = operands(),
                               .writes = results()};
    const Dims& shape = program_.type(operation_.operands[0]).shape;
    const Dim& rows = shape.end()[-2];
    const Dim& columns = shape.back();
    const Storage& matrices = whole.reads[0];
    writer_.add(runtime::FactorStep{{factorise.kind, factorise.vectors, matrices.dtype,
                                     matrices.size / rows / columns, rows, columns},
                                    matrices.slot,
                                    slots_of(whole.writes)},
                report(whole, describe_shape(shape)));
}

void TemplateOp::leave_to_ranks(const graph::Collective& collective) const {
    const TemplateKernel whole{.name = operation_.origin.op,
                               .schedule = "collective",
                               .reads = operands(),
                               .writes = results()};
    const Storage& sent = whole.reads[0];
    const Storage& received = whole.writes[0];
    const std::int64_t count =
        std::min(sent.size.value(), received.size.value()) * (is_complex(sent.dtype) ? 2 : 1);
    if (!fits(count, int32)) {
        fail<ValueError>(
            "{}: {} numbers are too many for one piece; send fewer than 2^31 at a time",
            collective.label, count);
    }
    const runtime::Transfer transfer{collective.kind, real_like(sent.dtype), count,
                                     collective.root};
    writer_.add(
        runtime::CollectiveStep{
            {transfer, collective.label, options().vendor_libraries}, sent.slot, received.slot},
        report(whole, format_shape(program_.type(operation_.operands[0]).shape)));
}

Storage TemplateOp::storage_of(ValueId value) const {
    return {writer_.slot_of(value), program_.type(value).dtype, program_.type(value).size()};
}

std::vector<Storage> TemplateOp::operands() const {
    std::vector<Storage> all;
    for (int i = 0; i < std::ssize(operation_.operands); ++i) {
        if (!constant_operand(program_, operation_, i))
            all.push_back(storage_of(place_of_operand(program_, operation_, i).value));
    }
    return all;
}

lang::Expr TemplateOp::scalar(const Bindings& bound, int operand) const {
    if (const auto constant = constant_operand(program_, operation_, operand))
        return bound.arguments.scalar(numbering_.scalars[*constant],
                                      program_.type(operation_.operands[operand]).dtype);
    return array(bound, operand).load(bound.arguments.size(layout(operand).offset));
}

const lang::Array& TemplateOp::array(const Bindings& bound, int operand) const {
    int place = 0;
    for (int i = 0; i < operand; ++i) place += constant_operand(program_, operation_, i) ? 0 : 1;
    return bound.reads[place];
}

std::vector<Storage> TemplateOp::results() const {
    std::vector<Storage> all;
    for (int i = 0; i < operation_.result_count; ++i)
        all.push_back(storage_of(operation_.first_result + i));
    return all;
}

Storage TemplateOp::temporary(DType dtype, const Dim& size) const {
    return {writer_.new_slot(size * bytes_of(dtype)), dtype, size};
}

Storage TemplateOp::zeros(DType dtype, const Dim& size) const {
    Storage storage = temporary(dtype, size);
    writer_.plan().steps.emplace_back(runtime::ClearStep{storage.slot});
    return storage;
}

Storage TemplateOp::table(const std::string& name, DType dtype, std::int64_t size,
                          const std::function<void(const Storage&)>& fill) const {
    const auto write = [&] {
        const Storage storage = temporary(dtype, size);
        fill(storage);
        return storage.slot;
    };
    return {writer_.slot_of_table(fmt::format("{} in {} {}", name, size, dtype), write), dtype,
            size};
}

StepReport TemplateOp::report(const TemplateKernel& kernel, SizedText layout) const {
    StepReport report;
    report.kernel.name = kernel.name;
    report.kernel.schedule = kernel.schedule;
    report.layout = std::move(layout);
    report.kernel.ops = {operation_.origin.op};
    if (group_.fft) report.kernel.ops = names_of(program_, group_.built.operations);
    if (!kernel.writes.empty()) {
        const ValueId result =
            std::ranges::find_if(group_.built.nest.buffers, &NestBuffer::is_written)->value;
        const bool is_last = kernel.writes.front().slot == writer_.slot_of(result);
        report.kernel.reasons = {fmt::format("{}{}: it is computed by kernels of its own",
                                             is_last ? "" : "a step towards ",
                                             describe(program_, result))};
    }
    for (const Storage& read : kernel.reads) report.bytes_read += read.size * bytes_of(read.dtype);
    for (const Storage& write : kernel.writes)
        report.bytes_written += write.size * bytes_of(write.dtype);
    return report;
}

void TemplateOp::launch(const TemplateKernel& kernel,
                        const std::function<void(const Bindings&)>& body) const {
    require_launchable(kernel.name, kernel.groups, kernel.iterations, target_);
    std::vector<Storage> bound = kernel.reads;
    bound.insert(bound.end(), kernel.writes.begin(), kernel.writes.end());
    Dims reaches = {kernel.groups * kernel.group_size};
    for (const Storage& storage : bound) reaches.push_back(storage.size);
    Arguments arguments(kernel.prefers_wide_indices ? int64 : index_dtype_for(reaches),
                        target_.max_arguments);

    ir::Kernel traced = lang::trace_kernel(kernel.name, kernel.group_size, [&] {
        Bindings bindings{{}, {}, arguments};
        for (const Storage& read : kernel.reads)
            bindings.reads.emplace_back(ir::Array{read.dtype, ir::Space::input});
        for (const Storage& write : kernel.writes)
            bindings.writes.emplace_back(
                ir::Array{.dtype = write.dtype,
                          .space = ir::Space::output,
                          .streaming = kernel.stores_aligned_vectors &&
                                       is_past_caches(write.size * bytes_of(write.dtype), target_),
                          .coherent = kernel.shares_through_memory && bindings.writes.empty()});
        body(bindings);
    });
    traced.float_mode.flushes_subnormals = kernel.flushes_subnormals;
    runtime::LaunchStep step = arguments.launch_of(kernel.groups, kernel.work);
    step.slots = slots_of(bound);
    if (target_.limits_loops() && watches_loops(operation_.primitive))
        watch_loops(traced, step, *writer_.plan().status_slot, {&status_word_, 1}, target_);
    writer_.add(std::move(traced), std::move(step),
                report(kernel, describe_groups(kernel.groups, kernel.group_size)));
}

}  // namespace fusile::schedule
