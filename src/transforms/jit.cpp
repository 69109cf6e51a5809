#include <fusile/jit.hpp>

#include "api/tracing.hpp"
#include "api/weak.hpp"
#include "base/os/per_thread.hpp"
#include "base/types/error.hpp"
#include "base/types/lru_cache.hpp"
#include "base/types/options.hpp"
#include "compile/device_context.hpp"
#include "transforms/replayer.hpp"

namespace fusile::detail {

class JitCache {
public:
    struct Entry {
        std::shared_ptr<const void> pattern;
        std::unique_ptr<transforms::Replayer> replayer;
        std::optional<NumberProgram> numbers;
        /// The results that the host computes: the place of each among all, and its slot.
        std::vector<std::pair<std::size_t, int>> number_results;
    };

    JitCache(JitOptions options, CallSite where) : entries(options.max_signatures), site(where) {}

    LruCache<Entry> entries;
    const CallSite site;
};

namespace {

// All that a trace or a plan may depend on.
void write_signature(ByteWriter& out, const JitCall& given) {
    const auto identity = [](Device device) {
        return std::bit_cast<std::uintptr_t>(&context_of(device));
    };
    out.write(given.outline, identity(default_device()), default_float(),
              planning_options(options()));
    for (const Tensor& x : given.tensors) out.write(identity(x.device()), x.dtype(), x.dims());
    for (const Scalar& number : given.numbers) out.write(number.dtype());
}

Device home_of(const Tensors& tensors) {
    return tensors.empty() ? default_device() : tensors[0].device();
}

// The entry must not keep an adopted stream in use if each call brings it. The next stream then
// takes its place, and finds the function traced.
Device kept_device(const Device& device, const Tensors& arguments) {
    const bool is_brought = std::ranges::count(arguments, device, &Tensor::device) > 0;
    return is_brought ? context_of(device).unleased_device() : device;
}

/// While it lives, the weak tensors of a call are among its numbers, and empty ones hold their
/// places.
class WeakArguments {
public:
    WeakArguments(const Call& call, JitCall& given) : given_(given) {
        for (std::size_t place = 0; place < given.tensors.size(); ++place) {
            Tensor& x = given.tensors[place];
            const std::optional<Scalar> number = number_of(x);
            if (!number || is_traced(x)) continue;
            given.numbers.push_back(*number);
            outline<Settings::compared>(place, given.outline);
            taken_.emplace_back(place, std::exchange(x, call.empty({bool_, {0}}, x.device())));
        }
    }
    ~WeakArguments() {
        for (auto& [place, x] : taken_) given_.tensors[place] = std::move(x);
    }
    WeakArguments(const WeakArguments&) = delete;
    WeakArguments& operator=(const WeakArguments&) = delete;

    /// Moves the last of a trace's numbers to their places among its tensors.
    void put_back(Tensors& tensors, Tensors& numbers) const {
        const std::size_t first = numbers.size() - taken_.size();
        for (std::size_t i = 0; i < taken_.size(); ++i)
            tensors[taken_[i].first] = numbers[first + i];
        numbers.resize(first);
    }

private:
    JitCall& given_;
    std::vector<std::pair<std::size_t, Tensor>> taken_;
};

// Results that are numbers need no kernel.
Tensors without_numbers(const Tensors& results, NumberProgram& program, JitCache::Entry& entry) {
    Tensors others;
    for (std::size_t place = 0; place < results.size(); ++place) {
        const graph::Weak* number = as_weak(results[place]);
        if (number == nullptr || !number->known ||
            (number->known->program && number->known->program.get() != &program)) {
            others.push_back(results[place]);
        } else {
            entry.number_results.emplace_back(
                place, number->known->program ? number->known->slot
                                              : program.add_literal(number->known->value));
        }
    }
    return others;
}

JitCache::Entry trace_entry(const Call& call, const JitCall& given, const WeakArguments& weak,
                            JitTrace function) {
    JitCache::Entry entry;
    const transforms::Sieve arguments(transforms::types_of(given.tensors));
    const auto program = std::make_shared<NumberProgram>(given.numbers);
    Tensors results;
    const auto of_kept = [&](const Tensors& kept) {
        Tensors all = given.tensors;
        for (auto next = kept.begin(); Tensor & x : all) {
            if (x.size() > 0) x = *next++;
        }
        Tensors numbers;
        for (int slot = 0; const Scalar& number : given.numbers) {
            const HostNumber known{number, program, slot++, TensorTrace::innermost()->id()};
            numbers.push_back(make_weak(call, {known}, home_of(given.tensors)));
        }
        weak.put_back(all, numbers);
        {
            const CallersCode scope;
            entry.pattern = function(all, numbers, results);
        }
        results = without_numbers(results, *program, entry);
        return transforms::Sieve(transforms::types_of(results)).keep(results);
    };
    transforms::Closure closure = transforms::trace_functions(
        call, arguments.keep(given.tensors), {of_kept}, transforms::Tracing::for_a_plan);
    entry.replayer = std::make_unique<transforms::Replayer>(
        call, std::move(closure), transforms::Sieve(transforms::types_of(results)),
        kept_device(home_of(results.empty() ? given.tensors : results), given.tensors));
    entry.numbers = *program;
    return entry;
}

std::shared_ptr<const JitCache::Entry> entry_for(JitCache& cache, const Call& call,
                                                 const JitCall& given, const WeakArguments& weak,
                                                 JitTrace function) {
    thread_local os::PerThread<ByteWriter> scratch;
    ByteWriter& signature = *scratch;
    signature.clear();
    write_signature(signature, given);
    const Digest key = signature.digest();
    if (auto entry = cache.entries.find(key)) return entry;
    return cache.entries.insert(key, trace_entry(call, given, weak, function));
}

// Inside another trace the function is part of that one's graph.
std::shared_ptr<const void> call_inline(const Call& call, JitCall& given, JitTrace function) {
    Tensors tensors = given.tensors;
    Tensors numbers;
    for (const Scalar& number : given.numbers)
        numbers.push_back(make_weak(call, {{{number}}}, home_of(given.tensors)));
    const CallersCode scope;
    return function(tensors, numbers, given.results);
}

}  // namespace

std::shared_ptr<JitCache> make_jit_cache(JitOptions options, CallSite site) {
    if (options.max_signatures < 1)
        fail<ValueError>("jit: max_signatures is {}; use 1 or more", options.max_signatures);
    return std::make_shared<JitCache>(options, site);
}

std::shared_ptr<const void> run_jitted(JitCache& cache, JitCall& given, JitTrace trace) {
    const Call call("jit", cache.site);
    if (TensorTrace::innermost() != nullptr) return call_inline(call, given, trace);

    const WeakArguments weak(call, given);
    const auto entry = entry_for(cache, call, given, weak, trace);
    entry->numbers->run(given.numbers);
    if (given.before_replay) given.before_replay(entry->pattern.get());
    transforms::evaluate_inputs(given.tensors);
    given.results = entry->replayer->run(call, given.tensors, given.numbers);
    for (const auto& [place, slot] : entry->number_results) {
        given.results.insert(given.results.begin() + static_cast<std::ptrdiff_t>(place),
                             make_weak(call, {{{given.numbers[slot]}}}, home_of(given.tensors)));
    }
    return entry->pattern;
}

Explanation explain_jitted(JitCache& cache, JitCall& given, JitTrace trace) {
    const Call call("explain", cache.site);
    transforms::require_outside_traces(call);
    const WeakArguments weak(call, given);
    const auto entry = entry_for(cache, call, given, weak, trace);
    if (given.before_replay) given.before_replay(entry->pattern.get());
    return *entry->replayer->explain(given.tensors, {});
}

}  // namespace fusile::detail
