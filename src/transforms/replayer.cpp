#include "transforms/replayer.hpp"

#include <algorithm>

#include <fusile/eval.hpp>
#include <fusile/interrupts.hpp>

#include "api/explain.hpp"
#include "api/promotion.hpp"
#include "api/stored.hpp"
#include "api/tracing.hpp"
#include "base/os/interrupts.hpp"
#include "base/os/per_thread.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile::transforms {
namespace {

constexpr std::size_t max_variants = 4;

const runtime::BufferPtr& buffer_of(const Tensor& x) {
    return node_of(x)->stored()->buffers[result_of(x)];
}

// A loop that never reads a result would gather index checks without end, and have to wait for
// them. So a run starts from the status words of the run that made its arguments, and reports for
// both.
runtime::BufferPtr take_over_status(IndexChecks& checks, const void* plan) {
    const auto earlier =
        std::ranges::find(checks, plan, [](const auto& check) { return check->status->source(); });
    if (earlier == checks.end()) return nullptr;
    const std::shared_ptr<StatusWords> status = (*earlier)->status;
    runtime::BufferPtr words = status->unfetched();
    if (words) std::erase_if(checks, [&](const auto& check) { return check->status == status; });
    return words;
}

}  // namespace

Replayer::Replayer(const Call& call, Closure closure, Sieve results, Device device,
                   std::vector<Dim> symbols, std::span<const sizes::Guard> guards)
    : closure_(std::move(closure)),
      results_(std::move(results)),
      device_(device),
      symbols_(std::move(symbols)),
      sizes_(symbols_),
      check_sites_(
          std::make_shared<std::vector<graph::CheckSite>>(closure_.body().program.check_sites())) {
    require_on(call, closure_.body(), device_);
    evaluate_inputs(closure_.captured);
    for (const sizes::Guard& guard : guards) sizes_.require(guard);
    if (!symbols_.empty()) {
        for (const graph::TensorType& type : results_.types()) {
            std::vector<int>& extents = result_extents_.emplace_back();
            for (const Dim& extent : type.shape) extents.push_back(sizes_.add(extent));
        }
        for (const graph::CheckSite& site : *check_sites_) {
            check_extents_.push_back(sizes_.add(site.extent));
            has_fixed_checks_ &= !site.extent.is_symbolic();
        }
    }
    for (const graph::Operation& operation : closure_.body().program.operations) {
        const auto* constant = std::get_if<graph::Constant>(&operation.primitive);
        if (constant != nullptr && constant->argument)
            patches_.push_back({scalars_.size(), *constant->argument, constant->value.dtype});
        for (const Number scalar : scalars_of(operation.primitive)) scalars_.push_back(scalar.bits);
    }
}

graph::Program Replayer::donating(const Flags& is_donated) const {
    graph::Program program = closure_.body().program;
    for (std::size_t input = 0; input < is_donated.size(); ++input)
        program.operations[input].primitive = graph::Input{is_donated[input], is_donated[input]};
    return program;
}

bool Replayer::can_donate(const Tensor& x) const {
    return node_of(x).use_count() == 1 && x.device() == device_ &&
           (!node_of(x)->is_evaluated() || is_reusable(buffer_of(x)));
}

std::shared_ptr<Replayer::Variant> Replayer::plan(Flags is_donated) const {
    graph::Program program = donating(is_donated);
    const schedule::Setting setting{device_, options_};
    auto variant = std::make_shared<Variant>(Variant{std::move(is_donated), nullptr});
    if (symbols_.empty()) {
        variant->executable = schedule::executable_for(program, scalars_, setting);
    } else if (std::optional<schedule::GuardedDraft> draft; succeeds([&] {
                   draft.emplace(std::move(program), setting, symbols_, sizes::Fit::general);
               })) {
        variant->general.emplace(std::move(*draft), device_);
    }
    return variant;
}

std::shared_ptr<Replayer::Variant> Replayer::check_out(const Flags& is_donated,
                                                       std::list<Frame>& frame) const {
    std::unique_lock lock(mutex_);
    auto found = std::ranges::find(variants_, is_donated, &Variant::is_donated);
    if (found == variants_.end()) {
        lock.unlock();
        std::shared_ptr<Variant> planned = plan(is_donated);
        lock.lock();
        if (variants_.size() == max_variants) variants_.pop_back();
        found = variants_.insert(variants_.begin(), std::move(planned));
    }
    std::list<Frame>& idle = (*found)->idle;
    if (idle.empty()) idle.emplace_back().scalars = scalars_;
    frame.splice(frame.end(), idle, idle.begin());
    return *found;
}

void Replayer::check_in(Variant& variant, std::list<Frame>& frame) const {
    frame.front().inputs.clear();
    const std::lock_guard lock(mutex_);
    variant.idle.splice(variant.idle.begin(), frame);
}

void Replayer::Frame::set_sizes(const schedule::Variant& general, const Shape& values) {
    if (executable && symbols == values) return;
    if (!executable) executable = general.executable();
    symbols = values;
    if (!general.admits(values) || !executable->set_sizes(values)) executable.reset();
}

IndexChecks Replayer::open_checks(const Tensors& arguments) const {
    IndexChecks checks;
    for (const Tensors* inputs : {&arguments, &closure_.captured}) {
        for (const Tensor& x : *inputs) append_checks(checks, node_of(x)->stored()->checks);
    }
    drop_repeats(checks);
    return checks;
}

void Replayer::add_checks(IndexChecks& checks, runtime::BufferPtr words,
                          const Shape& registers) const {
    const auto status = std::make_shared<StatusWords>(check_sites_);
    status->watch(std::move(words));
    for (int word = 0; graph::CheckSite site : *check_sites_) {
        if (!has_fixed_checks_) site.extent = registers[check_extents_[word]];
        checks.push_back(std::make_shared<IndexCheck>(IndexCheck{status, word++, std::move(site)}));
    }
}

// Only the results that are not empty have buffers.
Tensors Replayer::results_in(const Call& call, std::span<runtime::BufferPtr> buffers,
                             const IndexChecks& checks, const Shape& registers) const {
    const Device device = context_of(device_).device();
    const bool has_empty = buffers.size() < results_.types().size();
    Tensors results;
    results.reserve(results_.types().size());
    for (auto buffer = buffers.begin(); graph::TensorType type : results_.types()) {
        if (!symbols_.empty()) {
            std::ranges::transform(result_extents_[results.size()], type.shape.begin(),
                                   [&](int extent) { return registers[extent]; });
        }
        results.push_back(has_empty && type.is_empty()
                              ? call.stored(nullptr, std::move(type), device)
                              : call.stored(std::move(*buffer++), std::move(type), device, checks));
    }
    return results;
}

std::optional<Tensors> Replayer::run_at(const Call& call, const Tensors& arguments,
                                        std::span<const Scalar> numbers,
                                        const Shape& symbols) const {
    Shape registers;
    if (!symbols.empty() && !sizes_.run(symbols, registers)) return std::nullopt;
    const graph::Program& program = closure_.body().program;
    if (program.outputs.empty() && !program.communicates)
        return results_in(call, {}, {}, registers);
    thread_local os::PerThread<Flags> flags;
    Flags& is_donated = *flags;
    is_donated.clear();
    for (const Tensor& x : arguments) {
        if (buffer_of(x)) is_donated.push_back(can_donate(x));
    }
    std::shared_ptr<Variant> variant;  // it outlives the frame, whose recording has its kernels
    std::list<Frame> checked_out;
    variant = check_out(is_donated, checked_out);
    Frame& frame = checked_out.front();
    if (variant->general) frame.set_sizes(*variant->general, symbols);
    const runtime::Executable* executable =
        frame.executable ? &*frame.executable : variant->executable.get();
    if (executable == nullptr) {
        check_in(*variant, checked_out);
        return std::nullopt;
    }
    for (const Tensors* tensors : {&arguments, &closure_.captured}) {
        for (const Tensor& x : *tensors) {
            if (buffer_of(x)) frame.inputs.push_back(buffer_of(x));
        }
    }
    for (const Patch& patch : patches_)
        frame.scalars[patch.scalar] = number_as(call, numbers[patch.number], patch.dtype).bits;

    std::optional<InterruptScope> uninterrupted;  // or the caller would get back poisoned inputs
    if (executable->overwrites_inputs() && !executable->copy_for_interrupts(frame.inputs))
        uninterrupted.emplace(nullptr);
    IndexChecks checks = open_checks(arguments);
    runtime::RunResult run = executable->replay(
        frame.inputs, frame.scalars,
        has_fixed_checks_ ? take_over_status(checks, check_sites_.get()) : nullptr, frame.state);
    check_in(*variant, checked_out);
    if (run.status) add_checks(checks, std::move(run.status), registers);
    drop_passed(checks);
    return results_in(call, run.outputs, checks, registers);
}

std::optional<Explanation> Replayer::explain(const Tensors& arguments, const Shape& symbols) const {
    Shape registers;
    if (!symbols.empty() && !sizes_.run(symbols, registers)) return std::nullopt;
    Flags is_donated;
    for (const Tensor& x : arguments) {
        if (!type_of(x).is_empty()) is_donated.push_back(can_donate(x));
    }
    graph::Program program = donating(is_donated);
    if (program.outputs.empty() && !program.communicates) return Explanation();

    std::optional<schedule::GuardedDraft> guarded;
    const auto make_draft = [&] {
        guarded.emplace(std::move(program), schedule::Setting{device_, options_}, symbols_,
                        symbols.empty() ? sizes::Fit::exact : sizes::Fit::general);
    };
    if (symbols.empty()) {
        make_draft();
    } else if (!succeeds(make_draft) || !guarded->guards.sizes.run(symbols, registers)) {
        return std::nullopt;
    }
    Explanation explanation;
    add_draft(explanation, guarded->draft, {symbols_, Dims(symbols.begin(), symbols.end())},
              device_);
    return explanation;
}

void require_outside_traces(const Call& call) {
    if (TensorTrace::innermost() == nullptr) return;
    fail<ValueError>(
        "{}: inside a transform a call has no kernels of its own; explain the outermost function",
        call.op());
}

void evaluate_inputs(const Tensors& tensors) {
    if (std::ranges::all_of(tensors, [](const Tensor& x) { return node_of(x)->is_evaluated(); }))
        return;
    for (const Tensor& x : tensors) {
        if (node_of(x)->is_traced()) refuse_to_read(*node_of(x));
    }
    async_eval(tensors);
}

}  // namespace fusile::transforms
