#include <fusile/autotune.hpp>

#include <algorithm>
#include <bit>
#include <chrono>
#include <limits>

#include <fusile/creation.hpp>
#include <fusile/eval.hpp>

#include "api/tracing.hpp"
#include "base/types/error.hpp"
#include "base/types/lru_cache.hpp"
#include "compile/device_context.hpp"
#include "compile/disk_cache.hpp"

namespace fusile::detail {

class Tuner {
public:
    Tuner(std::string name, std::vector<std::string> candidates)
        : name_(std::move(name)), candidates_(std::move(candidates)) {
        if (candidates_.empty()) fail<ValueError>("{}: it has no candidates to tune", name_);
    }

    std::size_t choose(std::vector<Tensor> operands, Trial run) {
        const Digest key = key_of(operands);
        if (const auto known = winners_.find(key)) return *known;
        const auto disk = compile::DiskCache::from_environment();
        if (const auto stored = disk ? disk->find(key) : std::nullopt)
            return *winners_.insert(key, std::stoul(*stored));
        const OutsideTraces scope;
        for (Tensor& x : operands) {
            if (node_of(x)->is_traced()) x = zeros_like(x);
        }
        eval(operands);
        const std::size_t winner =
            fastest([&](std::size_t number) { return run(number, operands); });
        if (disk) disk->insert(key, std::to_string(winner));
        return *winners_.insert(key, winner);
    }

private:
    Digest key_of(const std::vector<Tensor>& operands) const {
        const Device device = operands.empty() ? default_device() : operands[0].device();
        ByteWriter key;
        key.write(std::string("winner"), name_, candidates_, device.description(),
                  digest_of(context_of(device).target()));
        for (const Tensor& x : operands) {
            key.write(x.dtype(), x.ndim());
            for (const std::int64_t extent : x.shape())
                key.write(std::bit_ceil<std::uint64_t>(extent));
        }
        return key.digest();
    }

    // Returns the best time of a few runs, after one that compiles. A clear loser is timed just
    // once.
    static double seconds_of(Callback<void()> run, double to_beat) {
        constexpr int most_runs = 20;
        constexpr double enough_seconds = 0.05;
        run();
        double best = std::numeric_limits<double>::infinity();
        double total = 0;
        for (int i = 0; i < most_runs && (i < 2 || total < enough_seconds); ++i) {
            const auto start = std::chrono::steady_clock::now();
            run();
            const double seconds =
                std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
            best = std::min(best, seconds);
            total += seconds;
            if (best > 4 * to_beat + enough_seconds) break;
        }
        return best;
    }

    std::size_t fastest(Callback<std::vector<Tensor>(std::size_t)> run) const {
        std::optional<std::size_t> winner;
        double least = std::numeric_limits<double>::infinity();
        std::string failures;
        for (std::size_t number = 0; number < candidates_.size(); ++number) {
            try {
                const double seconds = seconds_of([&] { eval(run(number)); }, least);
                if (seconds < least) winner = number;
                least = std::min(least, seconds);
            } catch (const std::exception& error) {
                failures += fmt::format("\n  {}: {}", candidates_[number], error.what());
            }
        }
        if (!winner) fail<ValueError>("{}: every candidate failed:{}", name_, failures);
        return *winner;
    }

    std::string name_;
    std::vector<std::string> candidates_;
    LruCache<std::size_t> winners_{4096};
};

std::shared_ptr<Tuner> make_tuner(std::string name, std::vector<std::string> candidates) {
    return std::make_shared<Tuner>(std::move(name), std::move(candidates));
}

std::size_t choose(Tuner& tuner, const std::vector<Tensor>& operands, Trial run) {
    return tuner.choose(operands, run);
}

}  // namespace fusile::detail
