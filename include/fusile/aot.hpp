// Graphs that `fusile_add_graphs` compiles during the build. The program that calls them includes
// the generated header, and not this.

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <fusile/fusile.hpp>

/// Defines a graph. Each parameter is a `fu::Static` or a `fu::State`, and the body returns
/// `fu::Results`. It is traced once, or once for each target if it launches kernels.
///
///     FUSILE_GRAPH(score, fu::Static<float, 32, 784> x) { return fu::softmax(x); }
#define FUSILE_GRAPH(name, ...)                                                      \
    static ::fusile::Results fusile_graph_##name(__VA_ARGS__);                       \
    [[maybe_unused]] static const bool fusile_has_graph_##name =                     \
        ::fusile::detail::add_typed_graph(#name, #__VA_ARGS__, fusile_graph_##name); \
    static ::fusile::Results fusile_graph_##name(__VA_ARGS__)

namespace fusile {

/// A size that each call of a compiled graph gives. It can be an extent of a `Static` or a `State`.
///
///     constexpr fu::BoundedDim batch("batch", {.max = 64});
///     FUSILE_GRAPH(score, fu::Static<float, batch, 784> x) { return fu::softmax(x); }
struct BoundedDim {
    template <std::size_t length>
    consteval BoundedDim(const char (&identifier)[length], DimBounds bounds)
        : min(bounds.min), max(bounds.max ? *bounds.max : throw "give a BoundedDim a max") {
        static_assert(length > 1 && length <= sizeof name, "a name has 1 to 31 characters");
        for (std::size_t i = 0; i < length; ++i) name[i] = identifier[i];
    }
    /// A fixed extent.
    constexpr BoundedDim(std::int64_t extent) : min(extent), max(extent) {}

    operator Dim() const { return name[0] != '\0' ? Dim(name, {min, max}) : Dim(min); }

    // A template argument's members must be public.
    char name[32] = {};
    std::int64_t min;
    std::int64_t max;
};

/// An argument of a graph.
template <class T, BoundedDim... extents>
class Static : public Tensor {
    static_assert(((extents.max > 0) && ...), "a graph's parameter cannot be empty");

public:
    Static() = default;
    Static(const Tensor& value) : Tensor(value) {}
};

/// An argument that is updated in place: the caller's memory gets the value that this variable has
/// when the graph returns.
template <class T, BoundedDim... extents>
class State : public Static<T, extents...> {
public:
    State(const Tensor& value = {}, Tensor* last_value = nullptr)
        : Static<T, extents...>(value), last_value_(last_value) {}
    /// A copy is a plain value.
    State(const State& other) : Static<T, extents...>(other) {}
    State& operator=(const State& other) {
        if (this != &other) Tensor::operator=(other);
        return *this;
    }
    State& operator=(const Tensor& value) {
        Tensor::operator=(value);
        return *this;
    }
    ~State() {
        if (last_value_ != nullptr) *last_value_ = *this;
    }

private:
    Tensor* last_value_ = nullptr;
};

/// What a graph returns: `x`, `{x, y}`, `{}`, or any tree, whose tensors come in their order.
struct Results {
    Results() = default;
    Results(std::initializer_list<Tensor> several) : tensors(several) {}
    template <class Tree>
    Results(const Tree& whole) : tensors(tree::leaves(whole)) {}

    std::vector<Tensor> tensors;
};

namespace aot {

struct Parameter {
    std::string name;
    DType dtype = float32;
    Dims shape = {};
    bool is_state = false;
};

/// It leaves each state's new value among the arguments.
using Function = std::function<Results(std::vector<Tensor>& arguments)>;

/// What FUSILE_GRAPH does, for graphs that are made in a loop. Call it from a static initialiser.
void add_graph(std::string name, std::vector<Parameter> parameters, Function function,
               CallSite site = CallSite::current());

}  // namespace aot

namespace detail {

/// What `fusile_add_graphs` and `fusile compile` ask for.
struct LibraryOptions {
    std::string name;
    std::filesystem::path folder;
    /// Where the JavaScript is that a module for the web starts with.
    std::filesystem::path runtime_folder;
    std::vector<std::filesystem::path> models = {};
    std::vector<std::string> targets = {};
    int threads = 1;
    bool vendor_libraries = false;
    /// For the ONNX models' named sizes. Each is NAME=MIN:MAX, or NAME=VALUE.
    std::vector<std::string> dims = {};
};

/// Compiles the models, and the graphs that the program has defined. It writes their headers and
/// one source file, and returns the object files that go with that.
std::vector<std::filesystem::path> write_library(const LibraryOptions& options);

/// The build repeats when a file changes that was loaded after this.
bool watch_loaded_files();
inline const bool watches_loaded_files = watch_loaded_files();

/// Names the parameters after their declarations.
void name_parameters(std::vector<aot::Parameter>& parameters, std::string_view declarations);

template <class T>
constexpr DType stored_dtype() {
    if constexpr (Element<T>) {
        return dtype_of<T>;
    } else {
        return dtype_for<T>;
    }
}

template <class Declared>
struct GraphParameter {
    static_assert(sizeof(Declared) == 0,
                  "a graph's parameter is a fu::Static, or a fu::State that is passed by value");
};

template <class T, BoundedDim... extents>
struct GraphParameter<Static<T, extents...>> {
    static aot::Parameter description() { return {"", stored_dtype<T>(), Dims{extents...}}; }
    static Static<T, extents...> pass(const Tensor& x) { return x; }
};

template <class T, BoundedDim... extents>
struct GraphParameter<const Static<T, extents...>&> : GraphParameter<Static<T, extents...>> {};

template <class T, BoundedDim... extents>
struct GraphParameter<State<T, extents...>> {
    static aot::Parameter description() { return {"", stored_dtype<T>(), Dims{extents...}, true}; }
    static State<T, extents...> pass(Tensor& x) { return {x, &x}; }
};

template <class... Declared>
bool add_typed_graph(const char* name, std::string_view declarations, Results (*body)(Declared...),
                     CallSite site = CallSite::current()) {
    std::vector<aot::Parameter> parameters = {GraphParameter<Declared>::description()...};
    name_parameters(parameters, declarations);
    const auto function = [body](std::vector<Tensor>& arguments) {
        return [&]<std::size_t... places>(std::index_sequence<places...>) {
            return body(GraphParameter<Declared>::pass(arguments[places])...);
        }(std::index_sequence_for<Declared...>());
    };
    aot::add_graph(name, std::move(parameters), function, site);
    return true;
}

}  // namespace detail

}  // namespace fusile
