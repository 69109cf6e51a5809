#include "compile/device_context.hpp"

#include <algorithm>
#include <map>

namespace fusile::detail {
namespace {

std::atomic<DeviceContext*> first_opened = nullptr;

// The devices of one CUDA context share a pool. Asking a driver for its context creates that, so it
// is asked only if the same GPU is open on another stream.
std::unique_ptr<runtime::Allocator> make_allocator(runtime::Driver& driver, const std::string& name,
                                                   const compile::Backend& backend,
                                                   const std::string& selector) {
    using Hardware = std::pair<const compile::Backend*, std::string>;
    using User = std::pair<runtime::Driver*, const runtime::Allocator*>;
    static os::Mutex mutex;
    static auto& users_of = *new std::map<Hardware, std::vector<User>>;
    const std::lock_guard lock(mutex);
    std::vector<User>& users = users_of[{&backend, selector}];
    const auto sibling = std::ranges::find_if(users, [&](const User& user) {
        return user.first->native_handles().context == driver.native_handles().context;
    });
    auto allocator = std::make_unique<runtime::Allocator>(
        driver, name, sibling != users.end() ? sibling->second : nullptr);
    users.emplace_back(&driver, allocator.get());
    return allocator;
}

}  // namespace

DeviceContext::DeviceContext(std::string name, compile::Backend& backend,
                             const compile::DeviceListing& listing, const NativeHandles* handles)
    : name_(std::move(name)),
      description_(listing.description),
      is_adopted_(handles != nullptr),
      driver_(handles != nullptr ? backend.adopt(listing.selector, *handles)
                                 : backend.open(listing.selector)),
      kernels_(*driver_, backend.compiler(driver_->target()), name_),
      allocator_(make_allocator(*driver_, name_, backend, listing.selector)) {
    DeviceContext* none = nullptr;
    first_opened.compare_exchange_strong(none, this);
}

Device DeviceContext::leased_device() {
    const std::lock_guard lock(lease_mutex_);
    std::shared_ptr<void> lease = lease_.lock();
    if (!lease) lease_ = lease = std::make_shared<char>();
    return {*this, std::move(lease)};
}

bool DeviceContext::is_in_use() {
    const std::lock_guard lock(lease_mutex_);
    return !lease_.expired();
}

}  // namespace fusile::detail

fusile::Device fusile::any_device() {
    detail::DeviceContext* opened = detail::first_opened;
    return opened != nullptr ? opened->unleased_device() : default_device();
}
