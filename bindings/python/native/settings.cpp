// What a call takes from Python's state: the context's settings, the signals and the caller's line.

#include <unordered_set>

#include "native.hpp"

namespace fusile::python {
namespace {

struct Settings {
    Defaults defaults;
    std::optional<OptionChanges> options;
};

// The `get` of a ContextVar, so that each thread and each task has its own.
nb::handle get_settings;

void check_signals() {
    const WithGil locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Tensors outlive the code that made them, and keep its file's name.
const char* lasting_text(nb::handle text) {
    static auto& texts = *new std::unordered_set<std::string>;
    const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), nullptr);
    if (bytes == nullptr) PyErr_Clear();
    return bytes != nullptr ? texts.emplace(bytes).first->c_str() : "";
}

}  // namespace

CallSite callers_site() {
    static const nb::handle file_name = interned("co_filename");
    static const nb::handle caller = interned("f_back");
    auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (frame.is_valid() && !frame.is_none()) {
        auto* current = reinterpret_cast<PyFrameObject*>(frame.ptr());
        const auto code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(current)));
        const nb::object file = code.attr(file_name);
        if (PyUnicode_Tailmatch(file.ptr(), package().folder.ptr(), 0, PY_SSIZE_T_MAX, -1) != 1)
            return {lasting_text(file), PyFrame_GetLineNumber(current)};
        frame = frame.attr(caller);
    }
    return {};
}

Inside::Inside() : interrupts_(check_signals) {
    if (const nb::object found = get_settings(nb::none()); !found.is_none()) {
        const auto& settings = nb::cast<const Settings&>(found);
        defaults_.emplace(settings.defaults);
        if (settings.options) options_.emplace(*settings.options);
    }
    unlocked_.emplace();
}

void define_settings(nb::module_& module) {
    nb::class_<OptionChanges>(module, "OptionChanges")
        .def_rw("fuse", &OptionChanges::fuse)
        .def_rw("deterministic", &OptionChanges::deterministic)
        .def_rw("vendor_libraries", &OptionChanges::vendor_libraries)
        .def_rw("tf32", &OptionChanges::tf32)
        .def_rw("fast_math", &OptionChanges::fast_math)
        .def_rw("flush_subnormals", &OptionChanges::flush_subnormals)
        .def_rw("search_schedules", &OptionChanges::search_schedules)
        .def_rw("threads", &OptionChanges::threads)
        .def_rw("memory_limit", &OptionChanges::memory_limit);
    nb::class_<Settings>(module, "Settings")
        .def(nb::init<>())
        .def(
            "with_defaults",
            [](Settings settings, const std::optional<Device>& device, std::optional<DType> dtype) {
                const DefaultsScope checked({device, dtype});
                if (device) settings.defaults.device = device;
                if (dtype) settings.defaults.float_dtype = dtype;
                return settings;
            },
            nb::arg().none(), nb::arg().none())
        .def("option_changes",
             [](const Settings& settings) { return settings.options.value_or(OptionChanges()); })
        .def("with_options", [](const Settings& settings, const OptionChanges& chosen) {
            const OptionsScope checked(chosen);
            return Settings{settings.defaults, chosen};
        });
    module.attr("settings") = nb::module_::import_("contextvars").attr("ContextVar")("fusile");
    get_settings = nb::getattr(module.attr("settings"), "get").release();
    module.def("default_float", default_float, nb::call_guard<Inside>());
}

}  // namespace fusile::python
