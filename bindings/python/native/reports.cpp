// Counters, explanations and profiles.

#include <nanobind/stl/map.h>

#include <fusile/explain.hpp>
#include <fusile/profile.hpp>
#include <fusile/stats.hpp>
#include <fusile/version.hpp>

#include "handle.hpp"

namespace fusile::python {
namespace {

void define_profiles(nb::module_& module) {
    nb::class_<KernelTiming>(module, "KernelTiming")
        .def_ro("name", &KernelTiming::name)
        .def_ro("layout", &KernelTiming::layout)
        .def_ro("device", &KernelTiming::device)
        .def_ro("start_seconds", &KernelTiming::start_seconds)
        .def_ro("seconds", &KernelTiming::seconds)
        .def_ro("bytes", &KernelTiming::bytes)
        .def_ro("flops", &KernelTiming::flops)
        .def_ro("line", &KernelTiming::line)
        .def_ro("shapes", &KernelTiming::shapes);
    nb::class_<KernelTotal>(module, "KernelTotal")
        .def_ro("first", &KernelTotal::first)
        .def_ro("launches", &KernelTotal::launches)
        .def_ro("seconds", &KernelTotal::seconds);
    nb::class_<Profile>(module, "Profile")
        .def("totals", totals)
        .def_ro("launches", &Profile::launches)
        .def_ro("peak_bandwidth", &Profile::peak_bandwidth)
        .def("__repr__", [](const Profile& profile) { return to_string(profile); })
        .def("save_chrome_trace", [](const Profile& profile, nb::handle path) {
            inside([&, file = path_of(path)] { save_chrome_trace(file, profile); });
        });
    module.def("profile", [](nb::handle work) {
        return inside([&] {
            return profile([&] {
                const WithGil locked;
                call_python(work);
            });
        });
    });
}

}  // namespace

void define_reports(nb::module_& module) {
    nb::class_<Stats>(module, "Stats")
        .def_ro("plans", &Stats::plans)
        .def_ro("compiles", &Stats::compiles)
        .def_ro("disk_hits", &Stats::disk_hits)
        .def_ro("launches", &Stats::launches)
        .def_ro("graphs", &Stats::graphs)
        .def_ro("allocations", &Stats::allocations)
        .def_ro("live_bytes", &Stats::live_bytes)
        .def_ro("peak_bytes", &Stats::peak_bytes)
        .def_ro("cached_bytes", &Stats::cached_bytes);
    module.def("stats", stats).def("reset_stats", reset_stats).def("version", version);
    module.def("explain", [](nb::handle arrays, bool source) {
        const std::vector<Tensor> tensors = read_all(arrays);
        return inside([&] { return to_string(explain(tensors), {source}); });
    });
    define_profiles(module);
}

}  // namespace fusile::python
