// The library's errors give their remedies in C++. This gives them in Python.

#include <utility>

#include "native.hpp"

namespace fusile::python {
namespace {

// They apply in this order, so the general ones come last.
constexpr std::pair<std::string_view, std::string_view> spellings[] = {
    {"make one with fu::full", "make one with fu.asarray"},
    {"keep it a fu::Dim, as x.dim(axis) gives it", "keep it a fu.Dim, as x.shape[axis] gives it"},
    {"x.dim(axis)", "x.shape[axis]"},
    {".to(device)", ".to_device(device)"},
    {"use to_vector", "use tolist"},
    {"mark what is shared as fu::unmapped", "give what is shared None in in_axes"},
    {"fu::cast", "astype"},
    {", or fu::from_int to wrap it", ""},
    {"run a lambda on the host with fu::evaluate", "call a function of scalars by fu.map"},
    {"declare it before that, and assign to it inside",
     "make a fu.lang.Variable before that, and assign to its value inside"},
    {"fu::when(...).otherwise(...)", "put the two functions one after the other"},
    {"global_id<std::int64_t>() and size<std::int64_t>()",
     "global_id(dtype=fu.int64) and x.indexed_by(fu.int64).size"},
    {"C++'s own loops", "Python's own loops"},
    {"a C++ loop", "a Python loop"},
    {"fu::In", "fu.lang.In"},
    {"fu::Out", "fu.lang.Out"},
    {"fu::Local", "fu.lang.Local"},
    {"fu::Value", "fu.lang.Value"},
    {"fu::kernel", "fu.lang.kernel"},
    {"fu::loop", "fu.lang.loop"},
    {"fu::when", "fu.lang.when"},
    {"dist::init", "dist.init"},
    {"fu::random::", "fu.random."},
    {"fu::", "fu."},
};

}  // namespace

std::string in_python_spelling(std::string message) {
    for (const auto& [from, to] : spellings) {
        for (auto at = message.find(from); at != std::string::npos;
             at = message.find(from, at + to.size()))
            message.replace(at, from.size(), to);
    }
    return message;
}

}  // namespace fusile::python
