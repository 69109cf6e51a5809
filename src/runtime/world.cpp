// MPI and NCCL hang, or give garbage, when ranks disagree. So the ranks rendezvous before each
// transfer, and compare digests of what they are about to do. A rank that exits joins one last
// rendezvous.

#include "runtime/world.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <map>
#include <mutex>
#include <thread>

#include "base/os/fork.hpp"
#include "base/os/host.hpp"
#include "base/os/library.hpp"
#include "base/types/error.hpp"
#include "base/types/hash.hpp"
#include "runtime/host_transfer.hpp"

namespace fusile::runtime {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::string_view leaving = "has exited";
constexpr std::size_t max_shown_label = 256;
// A longer wait means that another rank is busy with something else, so this one starts to sleep.
constexpr Seconds eager_waiting{2e-3};
constexpr Seconds nap{100e-6};

std::atomic<double> timeout_seconds = 600;

class World {
public:
    // Never destroyed: it is needed at exit.
    static World& instance() {
        static World& world = *new World;
        return world;
    }

    Place place() const { return place_; }

    void run(const CollectiveCall& call, Memory sent, Memory received, Driver& driver) {
        meet_then(call, &driver, [&](DeviceChannel* channel) {
            if (channel == nullptr) return run_on_host(call.transfer, sent, received, driver);
            channel->run(call.transfer, sent.handle, received.handle);
        });
    }

    std::unique_ptr<PendingTransfer> start(const CollectiveCall& call, Memory sent, Memory received,
                                           Driver& driver) {
        process_.require_usable();
        // A rank that has no channel knows the route, so its thread can rendezvous too.
        if (!offers_channel(call, &driver) && transport_->allows_other_threads()) {
            return threads_.start(
                std::make_unique<HostSides>(call.transfer, place_.size, sent, received, driver),
                [this, &call](const HostSides& sides) {
                    meet_then(call, nullptr, [&](DeviceChannel*) { sides.run(*transport_); });
                });
        }
        std::unique_ptr<PendingTransfer> pending;
        meet_then(call, &driver, [&](DeviceChannel* channel) {
            if (channel == nullptr) return run_on_host(call.transfer, sent, received, driver);
            pending = channel->start(call.transfer, sent.handle, received.handle);
        });
        return pending;
    }

private:
    enum class State : std::uint8_t {
        open,
        ended,        // every rank knows that there will be no further rendezvous
        out_of_step,  // only the launcher can stop the others, as it does if MPI is not shut down
    };

    enum class Route : std::uint8_t { host, link, new_link };

    /// A device's own channel. All ranks give it the same number.
    struct Link {
        std::unique_ptr<DeviceChannel> channel;
        std::uint64_t number = 0;
    };

    World() {
        const std::string path = os::module_folder() / "dist" / "mpi.so";
        if (!std::filesystem::exists(path)) {
            throw CollectiveError(
                "a launcher started this program, but Fusile was built without MPI; install MPI's "
                "headers (libopenmpi-dev), and build it again");
        }
        Transport* (*create)(void (*)()) =
            os::Library({&path, 1}).function("fusile_create_transport");
        transport_.reset(create([] { instance().leave(); }));
        place_ = transport_->place();
        require_launched_size(place_.size);
        std::atexit([] {
            World& world = instance();
            if (world.process_.is_usable() && world.state_ != State::out_of_step)
                world.transport_->finish();
        });
    }

    static bool offers_channel(const CollectiveCall& call, const Driver* driver) {
        return driver != nullptr && call.may_use_library && driver->has_channels();
    }

    // Once the ranks agree, calls `transfer` with the device's channel, or with null for the
    // host's.
    template <class Use>
    void meet_then(const CollectiveCall& call, Driver* driver, const Use& transfer) {
        process_.require_usable();
        const std::lock_guard lock(mutex_);
        if (state_ != State::open) fail<CollectiveError>("{}: {}", call.label, why_closed_);
        const auto link = links_.find(driver);
        const Route route = rendezvous(call, Seconds(timeout_seconds), offers_channel(call, driver),
                                       link != links_.end() ? link->second.number : 0);
        try {
            if (route == Route::new_link)
                links_[driver] = {driver->open_channel(*transport_), ++links_opened_};
            transfer(route == Route::host ? nullptr : links_.at(driver).channel.get());
        } catch (const std::exception& error) {
            close(State::out_of_step, error.what());
            throw;
        }
    }

    Route rendezvous(const CollectiveCall& call, Seconds timeout, bool has_channels,
                     std::uint64_t link) {
        ByteWriter out;
        const auto [kind, dtype, count, root] = call.transfer;
        out.write(call.label, kind, dtype, count, root);
        const std::uint64_t digest = out.digest().low;
        // The largest of the complements gives the smallest.
        words_ = {digest, ~digest, link, ~link, has_channels ? 0U : 1U};
        transport_->start_rendezvous(words_);
        wait_for_others(call, timeout);
        if (words_[0] != ~words_[1]) report_disagreement(call);
        if (words_[4] != 0) return Route::host;
        return link != 0 && words_[2] == ~words_[3] ? Route::link : Route::new_link;
    }

    void wait_for_others(const CollectiveCall& call, Seconds timeout) {
        const auto start = std::chrono::steady_clock::now();
        while (!transport_->is_rendezvous_done()) {
            const Seconds waited = std::chrono::steady_clock::now() - start;
            if (waited > timeout) {
                close(
                    State::out_of_step,
                    fmt::format("rank {} waited {:g} s for the others; if one is only slow, raise "
                                "timeout_seconds in dist::init",
                                place_.rank, timeout.count()));
                fail<CollectiveError>("{}: {}", call.label, why_closed_);
            }
            if (waited > eager_waiting) std::this_thread::sleep_for(nap);
        }
    }

    [[noreturn]] void report_disagreement(const CollectiveCall& call) {
        using Label = std::array<char, max_shown_label>;
        Label own{};
        call.label.copy(own.data(), own.size() - 1);
        std::vector<Label> all(place_.size);
        transport_->run({Exchange::gather, uint8, max_shown_label}, own.data(), all.data());

        const auto gone =
            std::ranges::find_if(all, [](const Label& x) { return x.data() == leaving; });
        if (gone != all.end()) {
            close(State::ended, fmt::format("rank {} {}", gone - all.begin(), leaving));
            fail<CollectiveError>("{}: {}", call.label, why_closed_);
        }
        const auto other = std::ranges::find_if(all, [&](const Label& x) { return x != own; });
        if (other == all.end()) {
            fail<CollectiveError>(
                "{:.200}: the ranks differ in a later tensor, or in a batch's size", call.label);
        }
        fail<CollectiveError>(
            "the ranks disagree: rank {} called {}, and rank {} called {}; make the same calls in "
            "the same order on every rank",
            place_.rank, own.data(), other - all.begin(), other->data());
    }

    void close(State state, std::string why) {
        state_ = state;
        why_closed_ = std::move(why);
    }

    void run_on_host(const Transfer& transfer, Memory sent, Memory received, Driver& driver) {
        const HostSides sides(transfer, place_.size, sent, received, driver);
        sides.run(*transport_);
        sides.deliver();
    }

    // There is no timeout, since the other ranks may work on for as long as they like.
    void leave() noexcept try {
        const std::lock_guard lock(mutex_);
        if (state_ != State::open) return;
        rendezvous({{}, std::string(leaving)}, Seconds(std::numeric_limits<double>::infinity()),
                   false, 0);
        close(State::ended, "MPI has been shut down");
    } catch (const CollectiveError&) {
        return;  // the others have been told
    }

    os::Unforkable process_{"MPI"};
    std::unique_ptr<Transport> transport_;
    Place place_;
    std::mutex mutex_;  // a child never takes it, so it need not hold a fork back
    std::atomic<State> state_ = State::open;
    std::string why_closed_;
    std::array<std::uint64_t, 5> words_{};  // MPI may still write here after a timeout
    std::map<Driver*, Link> links_;
    std::uint64_t links_opened_ = 0;
    TransferThreads threads_;
};

}  // namespace

Place own_place() { return is_launched() ? World::instance().place() : Place(); }

void set_rendezvous_timeout(double seconds) { timeout_seconds = seconds; }

void communicate(const CollectiveCall& call, Memory sent, Memory received, Driver& driver) {
    World::instance().run(call, sent, received, driver);
}

std::unique_ptr<PendingTransfer> start_communicating(const CollectiveCall& call, Memory sent,
                                                     Memory received, Driver& driver) {
    return World::instance().start(call, sent, received, driver);
}

}  // namespace fusile::runtime
