#include "plan/buffers.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace fusile::runtime {
namespace {

// A smaller donated input waits for the next replay: its memory matters less than steady addresses.
constexpr std::int64_t min_reused_input_bytes = 8 << 20;

// A result keeps its buffer, so it must not get one that is larger than itself. And a small value
// that lives long would keep a large buffer from the next large value.
bool suits(const Dim& room, const Dim& bytes, bool is_result) {
    constexpr std::int64_t negligible_bytes = 64 << 10;
    constexpr std::int64_t max_ratio = 16;
    if (always_equal(room, bytes)) return true;
    return !is_result &&
           (example_of(room) <= negligible_bytes ||
            example_of(room) / max_ratio <= example_of(bytes)) &&
           always_at_most(bytes, room);
}

class BufferAssigner {
public:
    BufferAssigner(const Plan& plan, std::span<const Lifetime> lifetimes, bool results_share)
        : plan_(plan),
          bytes_(plan.slot_bytes),
          lifetimes_(lifetimes),
          results_share_(results_share) {
        assignment_.buffer_of.assign(bytes_.size(), BufferAssignment::unused);
    }

    BufferAssignment run() && {
        std::vector<int> waiting;  // for the next replay
        for (int input = 0; input < plan_.input_count(); ++input) {
            assignment_.buffer_of[input] = new_buffer(input);
            if (!plan_.is_donated[input] || is_result(input)) continue;
            if (example_of(bytes_[input]) < min_reused_input_bytes) {
                waiting.push_back(input);
            } else {
                occupied_.emplace(lifetimes_[input].last, input);
            }
        }
        std::vector<int> others(bytes_.size() - plan_.input_count());
        std::iota(others.begin(), others.end(), plan_.input_count());
        std::ranges::stable_sort(others, {}, [&](int slot) { return lifetimes_[slot].first; });
        for (const int slot : others) {
            if (!lifetimes_[slot].is_empty()) place(slot);
        }
        put_results_first();
        add_aliases(waiting);
        return std::move(assignment_);
    }

private:
    bool is_result(int slot) const { return lifetimes_[slot].last == Lifetime::end_of_run; }

    int new_buffer(int slot) {
        assignment_.buffer_bytes.push_back(bytes_[slot]);
        return static_cast<int>(assignment_.buffer_bytes.size()) - 1;
    }

    void place(int slot) {
        const std::vector<Dim>& rooms = assignment_.buffer_bytes;
        while (!occupied_.empty() && occupied_.begin()->first < lifetimes_[slot].first) {
            const int buffer = occupied_.extract(occupied_.begin()).mapped();
            vacant_.emplace(example_of(rooms[buffer]), buffer);
        }
        const auto fit = vacant_.lower_bound(example_of(bytes_[slot]));
        const bool fits = fit != vacant_.end() && (results_share_ || !is_result(slot)) &&
                          suits(rooms[fit->second], bytes_[slot], is_result(slot));
        assignment_.buffer_of[slot] = fits ? vacant_.extract(fit).mapped() : new_buffer(slot);
        occupied_.emplace(lifetimes_[slot].last, assignment_.buffer_of[slot]);
    }

    void put_results_first() {
        const std::vector<Dim> rooms = assignment_.buffer_bytes;
        std::vector<int> numbers(rooms.size(), BufferAssignment::unused);
        int next = 0;
        const auto renumber = [&](int buffer) {
            if (numbers[buffer] != BufferAssignment::unused) return;
            assignment_.buffer_bytes[next] = rooms[buffer];
            numbers[buffer] = next++;
        };
        for (int slot = 0; slot < std::ssize(bytes_); ++slot) {
            if (slot < plan_.input_count() || is_result(slot))
                renumber(assignment_.buffer_of[slot]);
        }
        assignment_.first_temporary = next;
        for (int& buffer : assignment_.buffer_of) {
            if (buffer == BufferAssignment::unused) continue;
            renumber(buffer);
            buffer = numbers[buffer];
        }
    }

    // In their order, which in a loop is that of the same state.
    void add_aliases(const std::vector<int>& inputs) {
        std::multimap<Digest, int> waiting;  // by size
        for (const int input : inputs) waiting.emplace(sizes::digest_of(bytes_[input]), input);
        std::set<int> served;
        for (const int slot : plan_.outputs) {
            const int result = assignment_.buffer_of[slot];
            const auto [input, end] = waiting.equal_range(sizes::digest_of(bytes_[slot]));
            if (result >= plan_.input_count() && input != end && served.insert(result).second)
                assignment_.aliases.push_back({waiting.extract(input).mapped(), result});
        }
    }

    const Plan& plan_;
    std::span<const Dim> bytes_;
    std::span<const Lifetime> lifetimes_;
    bool results_share_;
    BufferAssignment assignment_;
    std::multimap<int, int> occupied_;         // buffers, by the last step that needs them
    std::multimap<std::int64_t, int> vacant_;  // by size
};

}  // namespace

BufferAssignment assign_buffers(const Plan& plan, std::span<const Lifetime> lifetimes,
                                bool results_share) {
    return BufferAssigner(plan, lifetimes, results_share).run();
}

}  // namespace fusile::runtime
