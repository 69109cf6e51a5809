// Finding and opening devices by name.

#include <fusile/device.hpp>

#include <atomic>
#include <map>
#include <optional>
#include <ostream>

#include "base/os/host.hpp"
#include "base/types/defaults.hpp"
#include "base/types/error.hpp"
#include "compile/device_context.hpp"

namespace fusile {
namespace {

using detail::DeviceContext;

std::atomic<DeviceContext*> chosen_default = nullptr;

std::string full_name(const std::string& backend, const compile::DeviceListing& listing) {
    return listing.selector.empty() ? backend : backend + ':' + listing.selector;
}

struct FoundDevice {
    compile::Backend& backend;
    compile::DeviceListing listing;
    std::string name;
};

FoundDevice find_device(std::string_view name) {
    const std::size_t colon = name.find(':');
    const std::string backend_name(name.substr(0, colon));
    compile::Backend& backend = compile::backend(backend_name);
    const auto listing =
        backend.find(colon == std::string_view::npos ? "" : name.substr(colon + 1));
    return {backend, listing, full_name(backend_name, listing)};
}

Device open_device(std::string_view name) {
    static os::Mutex mutex;
    static auto& opened = *new std::map<std::string, DeviceContext*, std::less<>>;  // with aliases
    const std::lock_guard lock(mutex);
    if (const auto found = opened.find(name); found != opened.end()) return found->second->device();

    const auto [backend, listing, full] = find_device(name);
    if (!opened.contains(full))
        opened.emplace(full, new DeviceContext(full, backend, listing, nullptr));
    opened.emplace(name, opened.at(full));
    return opened.at(full)->device();
}

// Finds the device that already has this stream, or else an unused and idle one of the same
// context.
DeviceContext* find_adopter(const std::vector<DeviceContext*>& adopters,
                            const NativeHandles& handles) {
    for (DeviceContext* adopter : adopters) {
        const NativeHandles own = adopter->driver().native_handles();
        if (own.context == handles.context && own.stream == handles.stream) return adopter;
    }
    for (DeviceContext* adopter : adopters) {
        if (adopter->driver().native_handles().context == handles.context &&
            !adopter->is_in_use() && adopter->driver().is_idle())
            return adopter;
    }
    return nullptr;
}

Device adopt_stream(std::string_view name, const NativeHandles& given) {
    static os::Mutex mutex;
    static auto& adopters = *new std::vector<DeviceContext*>;
    const auto [backend, listing, full] = find_device(name);
    const NativeHandles handles = backend.complete(listing.selector, given);
    const std::lock_guard lock(mutex);
    if (DeviceContext* adopter = find_adopter(adopters, handles)) {
        adopter->driver().move_to_stream(handles.stream);
        return adopter->device();
    }
    const std::string own_name = fmt::format("{} (stream {})", full, adopters.size() + 1);
    return adopters.emplace_back(new DeviceContext(own_name, backend, listing, &handles))->device();
}

Device open_or_explain(std::string_view name, std::string_view origin,
                       const NativeHandles* handles = nullptr) {
    try {
        return handles != nullptr ? adopt_stream(name, *handles) : open_device(name);
    } catch (const DeviceError& reason) {
        fail<DeviceError>("cannot open device '{}'{}: {}", name, origin, reason.what());
    }
}

}  // namespace

Device::Device(std::string_view name) : Device(open_or_explain(name, "")) {}
Device::Device(std::string_view name, const NativeHandles& handles)
    : Device(open_or_explain(name, "", &handles)) {}

const std::string& Device::name() const { return context_->name(); }
const std::string& Device::description() const { return context_->description(); }

bool Device::supports(DType dtype) const {
    return real_like(dtype) != float64 || context_->target().features.float64;
}
std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.name(); }

std::vector<DeviceStatus> device_statuses() {
    std::vector<DeviceStatus> statuses;
    const auto unless_unavailable = [&](const std::string& name, const auto& attempt) {
        try {
            attempt();
        } catch (const DeviceError& reason) {
            statuses.push_back({name, false, reason.what()});
        }
    };
    for (const std::string& backend : compile::backend_names()) {
        unless_unavailable(backend, [&] {
            for (const compile::DeviceListing& listing : compile::backend(backend).devices()) {
                const std::string name = full_name(backend, listing);
                unless_unavailable(name, [&] {
                    statuses.push_back({name, true, open_device(name).description()});
                });
            }
        });
    }
    return statuses;
}

std::vector<Device> devices() {
    std::vector<Device> available;
    for (const DeviceStatus& status : device_statuses()) {
        if (status.available) available.emplace_back(status.name);
    }
    return available;
}

Device default_device() {
    if (const auto scoped = scoped_defaults().device) return *scoped;
    DeviceContext* chosen = chosen_default;
    if (chosen != nullptr) return chosen->device();
    const auto named = os::environment("FUSILE_DEVICE");
    DeviceContext& opened =
        context_of(open_or_explain(named.value_or("cpu"), named ? " of FUSILE_DEVICE" : ""));
    chosen_default.compare_exchange_strong(chosen, &opened);
    return chosen_default.load()->device();
}

void set_default_device(Device device) {
    static os::Mutex mutex;
    static auto& kept_in_use = *new std::optional<Device>;
    const std::lock_guard lock(mutex);
    chosen_default = &context_of(device);
    kept_in_use = device;
}

}  // namespace fusile
