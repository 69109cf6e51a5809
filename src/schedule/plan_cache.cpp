// Whichever way a plan is found, it is the one that the program would get alone. So no result
// depends on what ran before.
#include "schedule/plan_cache.hpp"

#include <deque>

#include "base/os/interrupts.hpp"
#include "base/types/lru_cache.hpp"
#include "graph/shapes/generalisation.hpp"

namespace fusile::schedule {
namespace {

using ExecutablePtr = std::shared_ptr<const runtime::Executable>;

constexpr std::size_t plans_in_memory = 1024;
// A longer plan counts as several, so that the cache stays within some tens of megabytes.
constexpr std::size_t steps_per_plan = 32;
constexpr std::size_t keys_for_other_scalars = 16;
constexpr std::size_t families_in_memory = 256;
constexpr std::size_t operations_per_family = 256;
constexpr std::size_t variants_in_a_family = 64;
// Two traces can fit a wrong guess by chance, but four hardly ever do.
constexpr std::size_t samples_in_a_family = 4;

struct CachedPlan {
    graph::ScalarGuards scalar_guards;
    ExecutablePtr executable;
};

/// The programs that differ only in their sizes.
class Family {
public:
    CachedPlan plan_for(const graph::Program& program, const Shape& sizes,
                        std::span<const std::uint64_t> scalars, const Setting& setting) {
        std::unique_lock lock(mutex_);
        const auto members = members_;
        if (std::ranges::count(samples_, sizes) == 0) samples_.push_back(sizes);
        if (samples_.size() > samples_in_a_family) samples_.erase(samples_.begin());
        std::vector<Shape> samples = samples_;
        lock.unlock();

        for (const auto& member : members) {
            if (auto plan = member->plan_for(sizes, scalars)) return *plan;
        }
        std::iter_swap(std::ranges::find(samples, sizes), samples.end() - 1);
        // A search is for the sizes in hand.
        const bool may_generalise = samples.size() > 1 && !setting.options.search_schedules;
        if (const auto member = may_generalise ? generalised(program, samples, setting) : nullptr) {
            lock.lock();
            members_.push_front(member);
            if (members_.size() > variants_in_a_family) members_.pop_back();
            lock.unlock();
            if (auto plan = member->plan_for(sizes, scalars)) return *plan;
        }
        const Variant variant({program, setting}, setting.device);
        ExecutablePtr executable = variant.at({});
        if (!executable) throw DeviceError("a library has refused a call that it took before");
        return {variant.scalar_guards(), std::move(executable)};
    }

private:
    struct Member {
        std::optional<CachedPlan> plan_for(const Shape& sizes,
                                           std::span<const std::uint64_t> scalars) const {
            const Shape symbols = guess.values_in(sizes);
            if (!variant.scalar_guards().hold(scalars) || !variant.admits(symbols) ||
                !guess.explains(sizes))
                return std::nullopt;
            ExecutablePtr executable = variant.at(symbols);
            if (!executable) return std::nullopt;
            return CachedPlan{variant.scalar_guards(), std::move(executable)};
        }

        graph::Generalisation guess;
        Variant variant;
    };

    // Returns null if planning fails. Planning for the plain sizes then gives an error that names
    // them.
    static std::shared_ptr<const Member> generalised(const graph::Program& program,
                                                     std::span<const Shape> samples,
                                                     const Setting& setting) {
        std::optional<graph::Generalisation> guess;
        std::optional<GuardedDraft> draft;
        const bool is_planned = succeeds([&] {
            guess.emplace(samples);
            std::size_t place = 0;
            draft.emplace(map_sizes(program, [&](const Dim&) { return guess->at(place++); }),
                          setting, guess->symbols());
        });
        if (!is_planned) return nullptr;
        return std::make_shared<const Member>(
            Member{std::move(*guess), {std::move(*draft), setting.device}});
    }

    os::Mutex mutex_;
    std::vector<Shape> samples_;                         // the latest last
    std::deque<std::shared_ptr<const Member>> members_;  // the latest first
};

Digest key_of(const graph::Program& program, const Setting& setting) {
    ByteWriter key;
    key.write(program.signature(), setting.device.name(), setting.alignment, setting.options.fuse,
              setting.options.search_schedules);
    // A plan names the lines of the program that it was made for, and a profile shows them.
    if (runtime::Timeline::innermost() != nullptr) {
        for (const graph::Operation& operation : program.operations)
            key.write(std::string(operation.origin.site.file), operation.origin.site.line);
    }
    return key.digest();
}

CachedPlan plan_in_family(const graph::Program& program, std::span<const std::uint64_t> scalars,
                          const Setting& setting) {
    static auto& families = *new LruCache<std::unique_ptr<Family>>(families_in_memory);
    Shape sizes;
    const Digest key = key_of(map_sizes(program,
                                        [&](const Dim& size) {
                                            sizes.push_back(size.value(latest_site));
                                            return 0;
                                        }),
                              setting);
    const auto family = families.insert(key, std::make_unique<Family>(),
                                        1 + program.operations.size() / operations_per_family);

    return (*family)->plan_for(program, sizes, scalars, setting);
}

}  // namespace

ExecutablePtr executable_for(const graph::Program& program, std::span<const std::uint64_t> scalars,
                             const Setting& setting) {
    // Never destroyed: at exit the drivers behind its kernels may be gone.
    static auto& cache = *new LruCache<CachedPlan>(plans_in_memory);

    // Plans that assume other scalars take the next keys. Once those are full, the scalars
    // themselves are part of the key.
    Digest key = key_of(program, setting);
    std::size_t taken = 0;
    for (; taken < keys_for_other_scalars; ++taken, ++key.low) {
        const auto cached = cache.find(key);
        if (!cached) break;
        if (cached->scalar_guards.hold(scalars)) return cached->executable;
    }
    if (taken == keys_for_other_scalars) {
        ByteWriter with_scalars;
        with_scalars.write(key, std::vector(scalars.begin(), scalars.end()));
        key = with_scalars.digest();
        if (const auto cached = cache.find(key)) return cached->executable;
    }
    const CachedPlan plan = plan_in_family(program, scalars, setting);
    cache.insert(key, plan, 1 + plan.executable->plan().step_count / steps_per_plan);
    return plan.executable;
}

}  // namespace fusile::schedule
