#include "api/index_check.hpp"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "base/types/error.hpp"

namespace fusile {
namespace {

constexpr std::size_t max_open_checks = 64;
// For this many checks, a linear search is quicker than building a set.
constexpr std::size_t max_searched_checks = 32;

bool has_failed(const std::shared_ptr<const IndexCheck>& check) {
    return check->status->at(check->word) != 0;
}

}  // namespace

runtime::BufferPtr StatusWords::unfetched() {
    const std::lock_guard lock(mutex_);
    return buffer_;
}

bool StatusWords::is_fetched() {
    const std::lock_guard lock(mutex_);
    return !buffer_ || !buffer_->driver().is_asynchronous();
}

std::int32_t StatusWords::at(int word) {
    const std::lock_guard lock(mutex_);
    if (buffer_) {
        words_.resize(buffer_->memory().bytes / sizeof(std::int32_t));
        buffer_->driver().download(words_.data(), buffer_->memory());
        buffer_.reset();
    }
    return words_[word];
}

void append_checks(IndexChecks& checks, const IndexChecks& others) {
    checks.insert(checks.end(), others.begin(), others.end());
}

void drop_repeats(IndexChecks& checks) {
    if (checks.size() <= max_searched_checks) {
        auto end = checks.begin();
        for (auto& check : checks) {
            if (std::find(checks.begin(), end, check) == end) end++->swap(check);
        }
        checks.erase(end, checks.end());
        return;
    }
    std::unordered_set<const IndexCheck*> seen;
    std::erase_if(checks, [&](const auto& check) { return !seen.insert(check.get()).second; });
}

void drop_passed(IndexChecks& checks) {
    const bool waits = checks.size() > max_open_checks;
    const auto is_known = [&](const auto& check) { return waits || check->status->is_fetched(); };
    const auto failed = std::ranges::find_if(
        checks, [&](const auto& check) { return is_known(check) && has_failed(check); });
    if (failed != checks.end()) {
        checks = {*failed};
    } else {
        std::erase_if(checks,
                      [&](const auto& check) { return is_known(check) && !has_failed(check); });
    }
}

void require_passed(const IndexChecks& checks) {
    const auto failed = std::ranges::find_if(checks, has_failed);
    if (failed == checks.end()) return;
    const IndexCheck& check = **failed;
    const graph::CheckSite& site = check.site;
    using Limits = std::numeric_limits<std::int32_t>;
    const std::int32_t index = check.status->at(check.word);
    if (site.watches_loops && index == graph::loops_cut_short) {
        fail<DeviceError>(
            "{} at {}: this device ended the loops early, because an invocation passed its limit "
            "on iterations; share the work among more invocations or launches, or use another "
            "device",
            site.kernel ? "kernel " + site.kernel->name + ", launched" : site.origin.op,
            to_string(site.origin.site));
    }
    if (site.kernel) {
        fail<IndexError>(
            "kernel {}, launched at {}: the access at {} is out of bounds or misaligned; guard it "
            "with "
            "fu::when, or find the invocation on the \"check\" device",
            site.kernel->name, to_string(site.origin.site),
            to_string(site.kernel->checked_accesses.at(index - 1)));
    }
    const bool is_saturated = index == Limits::max() || index == Limits::min();
    throw_bad_index(site.origin, fmt::format("{}{}", index, is_saturated ? " or beyond" : ""),
                    site.extent.value(), site.counts_from_end);
}

void throw_bad_index(const graph::Origin& origin, const std::string& index, std::int64_t extent,
                     bool counts_from_end) {
    fail<IndexError>("{} at {}: index {} is out of range for an axis of extent {}; use {} to {}",
                     origin.op, to_string(origin.site), index, extent,
                     counts_from_end ? -extent : 0, extent - 1);
}

}  // namespace fusile
