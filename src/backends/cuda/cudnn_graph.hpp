// cuDNN's graph API. A graph of ops on tensors of four axes becomes a plan, if it has a pattern
// that one of the library's engines knows.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/driver.hpp"

namespace fusile::cuda::cudnn {

/// Each function returns 0 for success. Constructing it loads the library.
struct Functions {
    Loader library{"libcudnn", {9}};
    std::size_t (*version)() = library.function("cudnnGetVersion");
    const char* (*status_text)(int) = library.function("cudnnGetErrorString");
    int (*create_handle)(void**) = library.function("cudnnCreate");
    int (*set_stream)(void* handle, Stream) = library.function("cudnnSetStream");
    int (*create)(int kind, void**) = library.function("cudnnBackendCreateDescriptor");
    int (*destroy)(void*) = library.function("cudnnBackendDestroyDescriptor");
    int (*set)(void*, int attribute, int type, std::int64_t count,
               const void* values) = library.function("cudnnBackendSetAttribute");
    int (*get)(void*, int attribute, int type, std::int64_t room, std::int64_t* count,
               void* values) = library.function("cudnnBackendGetAttribute");
    int (*finalise)(void*) = library.function("cudnnBackendFinalize");
    int (*execute)(void* handle, void* plan,
                   void* addresses) = library.function("cudnnBackendExecute");
};

// The library's numbers.
enum class Type : int { float32 = 0, float16 = 2, int32 = 4, bfloat16 = 9, boolean = 11 };
enum class Op : int {
    add = 0,
    multiply = 1,
    divide = 6,
    subtract = 9,
    exp = 13,
    log = 15,
    identity = 21,
    greater_equal = 303,
    position = 501,
    select = 601,  // (if true, if false, condition)
};
enum class Reduction : int { sum = 0, max = 3 };

using Extents = std::array<std::int64_t, 4>;
using Descriptor = std::unique_ptr<void, int (*)(void*)>;

/// Where a tensor's elements are when its plan runs.
struct Home {
    enum class Kind : std::uint8_t { nowhere, buffer, workspace, constant };

    Kind kind = Kind::nowhere;
    int buffer = 0;
    std::int64_t offset = 0;  // in bytes
    float constant = 0;
};

struct Tensor {
    /// Row-major, and never stored.
    explicit Tensor(const Extents& extents, Type element = Type::float32);

    /// The same elements, with the last two axes exchanged.
    Tensor transposed() const;

    Extents shape;
    Extents strides;
    Type type;
    Home home;
};

struct Plan {
    /// Returns the library's status.
    int run(const Functions& api, void* handle, std::span<const Memory> buffers,
            Memory workspace) const;

    std::vector<Descriptor> descriptors;   // the plan is the last, and refers to others
    std::vector<Home> homes;               // by tensor
    std::int64_t own_workspace_bytes = 0;  // the library's part follows these
    std::int64_t workspace_bytes = 0;
};

/// After a failure it does nothing more, and gives no plan.
class Graph {
public:
    using Value = std::size_t;

    explicit Graph(const Functions& api) : api_(api) {}

    const Tensor& operator[](Value x) const { return tensors_[x].first; }

    Value input(const Tensor& tensor);
    Value constant(float number);
    /// A float32 tensor with room of its own in the workspace.
    Tensor in_workspace(const Extents& shape);

    /// By default the result is float32, and has the shape of the first operand.
    Value apply(Op op, std::initializer_list<Value> operands, std::optional<Tensor> result = {});
    Value positions(Value x, std::int64_t axis);
    /// Along the axes that are 1 in the result.
    Value reduce(Reduction reduction, Value x, const Tensor& result);
    Value matmul(Value left, Value right, const Tensor& result);
    Value transpose(Value x, Type type);

    /// Compiles it with the first engine that the library suggests and that takes it.
    std::optional<Plan> compile(void* handle) &&;

private:
    struct Attribute;

    void* describe(int kind, std::initializer_list<Attribute> attributes);
    void* descriptor(Value x) const { return tensors_[x].second; }
    Value add_pointwise(Op op, std::initializer_list<Value> operands, const Tensor& result,
                        std::int64_t axis);

    const Functions& api_;
    std::vector<std::pair<Tensor, void*>> tensors_;
    std::vector<void*> operations_;
    Plan plan_;
    int status_ = 0;

    friend struct Plan;
};

}  // namespace fusile::cuda::cudnn
