#include "plan/overlap.hpp"

#include <algorithm>
#include <deque>

namespace fusile::runtime {
namespace {

// What is being sent cannot be freed. Past this much, the oldest transfer is waited for, which has
// usually ended long before.
constexpr std::int64_t max_bytes_in_flight = 256 << 20;

class OverlapFinder {
public:
    explicit OverlapFinder(const Plan& plan) : plan_(plan) {}

    std::map<int, int> ends() && {
        visit(plan_.steps);
        return std::move(ends_);
    }

private:
    struct InFlight {
        int number;
        const CollectiveStep* collective;
    };

    void visit(const Region& region) {
        for (const Step& step : region) {
            while (must_wait(step)) end_oldest();
            if (const auto* collective = std::get_if<CollectiveStep>(&step))
                in_flight_.push_back({next_, collective});
            ++next_;
            if (const auto* loop = std::get_if<LoopStep>(&step)) visit(loop->body);
            if (const auto* branch = std::get_if<BranchStep>(&step)) {
                visit(branch->if_true);
                visit(branch->if_false);
            }
        }
        while (!in_flight_.empty()) end_oldest();
    }

    bool must_wait(const Step& step) const {
        if (in_flight_.empty()) return false;
        if (std::holds_alternative<LoopStep>(step) || std::holds_alternative<BranchStep>(step))
            return true;
        std::int64_t later_bytes = 0;
        for (std::size_t i = 1; i < in_flight_.size(); ++i)
            later_bytes += example_of(plan_.slot_bytes[in_flight_[i].collective->sent]);
        return later_bytes > max_bytes_in_flight ||
               std::ranges::any_of(accesses_of(step), [&](Access x) { return conflicts(x); });
    }

    bool conflicts(Access access) const {
        return std::ranges::any_of(in_flight_, [&](const InFlight& x) {
            return access.slot == x.collective->received ||
                   (access.writes && access.slot == x.collective->sent);
        });
    }

    void end_oldest() {
        ends_[in_flight_.front().number] = next_ - 1;
        in_flight_.pop_front();
    }

    const Plan& plan_;
    int next_ = 0;  // the number of the step that comes next
    std::deque<InFlight> in_flight_;
    std::map<int, int> ends_;
};

}  // namespace

std::map<int, int> transfer_ends(const Plan& plan) { return OverlapFinder(plan).ends(); }

}  // namespace fusile::runtime
