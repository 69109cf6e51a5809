#include <fusile/jit.hpp>

#include "compile/device_context.hpp"
#include "core/error.hpp"
#include "core/lru_cache.hpp"
#include "core/options.hpp"
#include "core/per_thread.hpp"
#include "tensor/promotion.hpp"
#include "tensor/tracing.hpp"
#include "transforms/replayer.hpp"

namespace fusile::detail {

class JitCache {
public:
    struct Entry {
        std::shared_ptr<const void> pattern;
        std::unique_ptr<transforms::Replayer> replayer;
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
    for (const Tensor& x : given.tensors) out.write(identity(x.device()), x.dtype(), x.shape());
    for (const Scalar& number : given.numbers) out.write(number.dtype());
}

Device home_of(const Tensors& tensors) {
    return tensors.empty() ? default_device() : tensors[0].device();
}

std::shared_ptr<const void> call_function(const Call& call, const JitCall& given, Tensors tensors,
                                          bool is_for_replay, JitTrace function, Tensors& results) {
    Tensors numbers;
    for (const Scalar& number : given.numbers) {
        const DType dtype = default_dtype(number);
        const std::optional<int> argument =
            is_for_replay ? std::optional<int>(numbers.size()) : std::nullopt;
        numbers.push_back(
            call.leaf(graph::Constant{Number::from(number, dtype), true, number, argument},
                      {dtype, {}}, home_of(given.tensors)));
    }
    const CallersCode scope;
    return function(tensors, numbers, results);
}

JitCache::Entry trace_entry(const Call& call, const JitCall& given, JitTrace function) {
    JitCache::Entry entry;
    const transforms::Sieve arguments(transforms::types_of(given.tensors));
    Tensors results;
    const auto of_kept = [&](const Tensors& kept) {
        Tensors all = given.tensors;
        for (auto next = kept.begin(); Tensor & x : all) {
            if (x.size() > 0) x = *next++;
        }
        entry.pattern = call_function(call, given, std::move(all), true, function, results);
        return transforms::Sieve(transforms::types_of(results)).keep(results);
    };
    transforms::Closure closure = transforms::trace_functions(
        call, arguments.keep(given.tensors), {of_kept}, transforms::Tracing::for_a_plan);
    entry.replayer = std::make_unique<transforms::Replayer>(
        call, std::move(closure), transforms::Sieve(transforms::types_of(results)),
        home_of(results.empty() ? given.tensors : results));
    return entry;
}

}  // namespace

std::shared_ptr<JitCache> make_jit_cache(JitOptions options, CallSite site) {
    if (options.max_signatures < 1)
        fail<ValueError>("jit: max_signatures is {}; use 1 or more", options.max_signatures);
    return std::make_shared<JitCache>(options, site);
}

std::shared_ptr<const void> run_jitted(JitCache& cache, JitCall& given, JitTrace trace) {
    const Call call("jit", cache.site);
    // Inside another trace it is part of that one's graph.
    if (TensorTrace::innermost() != nullptr)
        return call_function(call, given, given.tensors, false, trace, given.results);

    thread_local os::PerThread<ByteWriter> scratch;
    ByteWriter& signature = *scratch;
    signature.clear();
    write_signature(signature, given);
    const Digest key = signature.digest();
    std::shared_ptr<const JitCache::Entry> entry = cache.entries.find(key);
    if (!entry) entry = cache.entries.insert(key, trace_entry(call, given, trace));
    transforms::evaluate_inputs(given.tensors);
    given.results = entry->replayer->run(call, given.tensors, given.numbers);
    return entry->pattern;
}

}  // namespace fusile::detail
