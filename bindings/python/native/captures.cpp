#include "captures.hpp"

#include <algorithm>

#include <fusile/error.hpp>

namespace fusile::python {

Captures::Captures(JitOptions options, CallSite site)
    : options_(options), site_(site), plans_(detail::make_jit_cache(options, site)) {}

nb::object Captures::with_plans(Call call) {
    drop_stale_plans();
    const std::vector<Handle> hidden = inputs();
    std::shared_ptr<detail::JitCache> plans = plans_;
    try {
        return call(*plans, hidden);
    } catch (const nb::python_error& error) {
        if (hidden.empty() || !error.matches(PyExc_ValueError)) throw;
    }

    // The function may need the values of a hidden input. If it fails all the same, that was not
    // it.
    const std::vector<Captured> before = captured_;
    for (Captured& each : captured_) {
        if (each.use == Use::input) each.use = Use::read_by_the_trace;
    }
    drop_plans();
    const std::shared_ptr<detail::JitCache> fresh = plans_;
    try {
        return call(*fresh, {});
    } catch (const nb::python_error&) {
        captured_ = before;
        plans_ = std::move(plans);
        throw;
    }
}

void Captures::freeze(const Scope::Access& access) {
    const auto version = access.was_shared ? std::nullopt : std::optional(access.version);
    const auto found = std::ranges::find(captured_, access.storage,
                                         [](const Captured& each) { return each.storage.lock(); });
    if (found == captured_.end()) {
        captured_.push_back({access.storage, Use::constant, version});
    } else if (!found->is_in_plans) {
        *found = {access.storage, found->use, version};
    } else if (found->version != version) {
        found->version.reset();
    }
}

// An array that is gone was replaced by another, under the name that the function knows.
void Captures::drop_stale_plans() {
    bool is_stale = std::erase_if(captured_, [](auto& each) { return each.storage.expired(); }) > 0;
    for (Captured& each : captured_) {
        if (each.use == Use::input || !each.is_in_plans) continue;
        if (each.storage.lock()->version() == each.version) continue;
        if (each.use == Use::constant) each.use = Use::input;
        is_stale = true;
    }
    if (is_stale) drop_plans();
}

void Captures::drop_plans() {
    for (Captured& each : captured_) each.is_in_plans = false;
    plans_ = detail::make_jit_cache(options_, site_);
}

std::vector<Handle> Captures::inputs() const {
    std::vector<Handle> hidden;
    for (const Captured& each : captured_) {
        if (each.use == Use::input) hidden.push_back({each.storage.lock()});
    }
    return hidden;
}

}  // namespace fusile::python
