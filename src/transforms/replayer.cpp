#include "transforms/replayer.hpp"

#include <algorithm>

#include <fusile/eval.hpp>
#include <fusile/interrupts.hpp>

#include "api/promotion.hpp"
#include "api/stored.hpp"
#include "api/tracing.hpp"
#include "base/os/interrupts.hpp"
#include "base/os/per_thread.hpp"
#include "compile/device_context.hpp"
#include "schedule/plan_cache.hpp"

namespace fusile::transforms {
namespace {

constexpr std::size_t max_variants = 4;

const runtime::BufferPtr& buffer_of(const Tensor& x) {
    return node_of(x)->stored()->buffers[result_of(x)];
}

// A loop that never reads would gather checks without end, and have to wait for them. So a run
// starts from the status words of the run that made its arguments, and stands for that one too.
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
      guards_(symbols_),
      check_sites_(
          std::make_shared<std::vector<graph::CheckSite>>(closure_.body().program.check_sites())) {
    require_on(call, closure_.body(), device_);
    evaluate_inputs(closure_.captured);
    for (const sizes::Guard& guard : guards) guards_.require(guard);
    for (const graph::Operation& operation : closure_.body().program.operations) {
        const auto* constant = std::get_if<graph::Constant>(&operation.primitive);
        if (constant != nullptr && constant->argument)
            patches_.push_back({scalars_.size(), *constant->argument, constant->value.dtype});
        for (const Number scalar : scalars_of(operation.primitive)) scalars_.push_back(scalar.bits);
    }
}

std::shared_ptr<Replayer::Variant> Replayer::plan(Flags is_donated) const {
    graph::Program program = closure_.body().program;
    for (std::size_t input = 0; input < is_donated.size(); ++input)
        program.operations[input].primitive = graph::Input{is_donated[input], is_donated[input]};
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

IndexChecks Replayer::open_checks(const Tensors& arguments) const {
    IndexChecks checks;
    for (const Tensors* inputs : {&arguments, &closure_.captured}) {
        for (const Tensor& x : *inputs) append_checks(checks, node_of(x)->stored()->checks);
    }
    drop_repeats(checks);
    return checks;
}

std::optional<Tensors> Replayer::run_at(const Call& call, const Tensors& arguments,
                                        std::span<const Scalar> numbers,
                                        const Shape& symbols) const {
    if (std::vector<std::int64_t> registers; !symbols.empty() && !guards_.run(symbols, registers))
        return std::nullopt;
    sizes::Substitution sizes(symbols_, Dims(symbols));
    const graph::Program& program = closure_.body().program;
    const Device device = context_of(device_).device();
    const auto with_empty = [&](Tensors results) {
        if (results.size() == results_.types().size()) return results;
        Types types = results_.types();
        for (graph::TensorType& type : types) type.shape = sizes(type.shape);
        return Sieve(std::move(types)).restore(call, std::move(results), device);
    };
    if (program.outputs.empty() && !program.communicates) return with_empty({});
    thread_local os::PerThread<Flags> flags;
    Flags& is_donated = *flags;
    is_donated.clear();
    for (const Tensor& x : arguments) {
        if (buffer_of(x))
            is_donated.push_back(node_of(x).use_count() == 1 && x.device() == device_ &&
                                 is_reusable(buffer_of(x)));
    }
    std::list<Frame> checked_out;
    const std::shared_ptr<Variant> variant = check_out(is_donated, checked_out);
    auto& [arena, inputs, scalars] = checked_out.front();
    std::shared_ptr<const runtime::Executable> executable = variant->executable;
    if (!symbols.empty()) {
        if (variant->general && variant->general->admits(symbols))
            executable = variant->general->at(symbols);
        if (!executable) return std::nullopt;
        arena = {};
    }
    for (const Tensors* tensors : {&arguments, &closure_.captured}) {
        for (const Tensor& x : *tensors) {
            if (buffer_of(x)) inputs.push_back(buffer_of(x));
        }
    }
    for (const Patch& patch : patches_)
        scalars[patch.scalar] = number_as(call, numbers[patch.number], patch.dtype).bits;

    std::optional<InterruptScope> uninterrupted;  // or the caller would get spoilt arguments back
    if (executable->overwrites_inputs() && !executable->copy_for_interrupts(inputs))
        uninterrupted.emplace(nullptr);
    IndexChecks checks = open_checks(arguments);
    runtime::RunResult run = executable->replay(
        inputs, scalars, symbols.empty() ? take_over_status(checks, check_sites_.get()) : nullptr,
        arena);
    inputs.clear();
    {
        const std::lock_guard lock(mutex_);
        variant->idle.splice(variant->idle.begin(), checked_out);
    }
    if (run.status) {
        const auto status = std::make_shared<StatusWords>(check_sites_);
        status->watch(std::move(run.status));
        for (int word = 0; graph::CheckSite site : *check_sites_) {
            site.extent = sizes(site.extent);
            checks.push_back(
                std::make_shared<IndexCheck>(IndexCheck{status, word++, std::move(site)}));
        }
    }
    drop_passed(checks);

    Tensors results;
    results.reserve(program.outputs.size());
    for (const graph::ValueId output : program.outputs)
        results.push_back(call.stored(
            std::move(run.outputs[results.size()]),
            {program.type(output).dtype, sizes(program.type(output).shape)}, device, checks));
    return with_empty(std::move(results));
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
