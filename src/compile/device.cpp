// Finding and opening devices by name.

#include <fusile/device.hpp>

#include <atomic>
#include <map>
#include <ostream>

#include "compile/device_context.hpp"
#include "core/defaults.hpp"
#include "core/error.hpp"
#include "core/host.hpp"

namespace fusile {
namespace {

using detail::DeviceContext;

std::atomic<DeviceContext*> chosen_default = nullptr;

std::string full_name(const std::string& backend, const compile::DeviceListing& listing) {
    return listing.selector.empty() ? backend : backend + ':' + listing.selector;
}

DeviceContext& open_device(std::string_view name, const NativeHandles* handles = nullptr) {
    static os::Mutex mutex;
    static auto& opened = *new std::map<std::string, DeviceContext*, std::less<>>;  // with aliases
    const std::lock_guard lock(mutex);
    if (const auto found = opened.find(name); found != opened.end() && handles == nullptr)
        return *found->second;

    const std::size_t colon = name.find(':');
    const std::string backend_name(name.substr(0, colon));
    compile::Backend& backend = compile::backend(backend_name);
    const auto listing =
        backend.find(colon == std::string_view::npos ? "" : name.substr(colon + 1));
    std::string full = full_name(backend_name, listing);
    if (handles != nullptr)
        full += fmt::format(" (stream {}, context {})", handles->stream, handles->context);
    if (!opened.contains(full))
        opened.emplace(full, new DeviceContext(full, backend, listing, handles));
    if (handles == nullptr) opened.emplace(name, opened.at(full));
    return *opened.at(full);
}

DeviceContext& open_or_explain(std::string_view name, std::string_view origin,
                               const NativeHandles* handles = nullptr) {
    try {
        return open_device(name, handles);
    } catch (const DeviceError& reason) {
        fail<DeviceError>("cannot open device '{}'{}: {}", name, origin, reason.what());
    }
}

}  // namespace

Device::Device(std::string_view name) : context_(&open_or_explain(name, "")) {}
Device::Device(std::string_view name, const NativeHandles& handles)
    : context_(&open_or_explain(name, "", &handles)) {}

const std::string& Device::name() const { return context_->name(); }
const std::string& Device::description() const { return context_->description(); }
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
        open_or_explain(named.value_or("cpu"), named ? " of FUSILE_DEVICE" : "");
    chosen_default.compare_exchange_strong(chosen, &opened);
    return chosen_default.load()->device();
}

void set_default_device(Device device) { chosen_default = &context_of(device); }

}  // namespace fusile
