#include "runtime/host_transfer.hpp"

namespace fusile::runtime {

HostSides::HostSides(const Transfer& transfer, int ranks, Memory sent, Memory received,
                     Driver& driver)
    : transfer_(transfer),
      driver_(driver),
      destination_{received.handle, transfer.bytes_received(ranks)},
      sent_(sent.handle),
      received_(received.handle) {
    if (driver.is_on_host()) return;
    sent.bytes = transfer.bytes_sent(ranks);
    std::byte* const start = staging_.emplace(sent.bytes + destination_.bytes).bytes().data();
    sent_ = start;
    received_ = start + sent.bytes;
    driver.download(sent_, sent);
}

void HostSides::deliver() const {
    if (staging_) driver_.upload(destination_, received_);
}

class TransferThreads::Pending final : public PendingTransfer {
public:
    Pending(std::unique_ptr<HostSides> sides, std::shared_ptr<const Done> done)
        : sides_(std::move(sides)), done_(std::move(done)) {}
    ~Pending() override { done_->wait(); }
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;

    void finish() override {
        done_->get();
        sides_->deliver();
    }

private:
    std::unique_ptr<HostSides> sides_;
    std::shared_ptr<const Done> done_;
};

std::unique_ptr<PendingTransfer> TransferThreads::start(std::unique_ptr<HostSides> sides, Run run) {
    const std::shared_ptr<const Done> previous = latest_.lock();
    const auto transfer = [earlier = previous ? *previous : Done(), run = std::move(run),
                           &own = *sides] {
        if (earlier.valid()) earlier.get();
        run(own);
    };
    auto done = std::make_shared<const Done>(std::async(std::launch::async, transfer));
    latest_ = done;
    return std::make_unique<Pending>(std::move(sides), std::move(done));
}

}  // namespace fusile::runtime
