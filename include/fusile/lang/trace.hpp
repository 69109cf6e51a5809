// What the kernel language's templates call. Programs never name any of it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <fusile/lang/op.hpp>
#include <fusile/scalar.hpp>

namespace fusile::detail {

/// An immutable scalar of the kernel or the function being traced.
enum class Id : std::uint32_t {};

/// A branch, a loop's body or a whole kernel, as it is being traced.
struct BlockId {
    std::uint64_t serial = 0;
    int depth = 0;
};

/// Its address tells apart the instantiations of one lambda.
template <class... Types>
inline char type_tag = 0;

/// A callable that is only borrowed for the length of a call.
template <class Signature>
class Callback;

template <class Result, class... Arguments>
class Callback<Result(Arguments...)> {
public:
    template <class F>
        requires(!std::is_same_v<F, Callback>)
    Callback(const F& function)
        : function_(std::addressof(function)),
          invoke_([](const void* f, Arguments... arguments) -> Result {
              return (*static_cast<const F*>(f))(std::forward<Arguments>(arguments)...);
          }) {}

    Result operator()(Arguments... arguments) const {
        return invoke_(function_, std::forward<Arguments>(arguments)...);
    }

private:
    const void* function_;
    Result (*invoke_)(const void*, Arguments...);
};

/// A traced scalar of any dtype that behaves as a C++ variable.
class Traced {
public:
    explicit Traced(Id value);
    Traced(const Traced& other) : Traced(other.get()) {}
    Traced& operator=(const Traced& other);
    ~Traced() = default;

    Id get() const;

private:
    Id variable() const;

    Id value_;
    BlockId home_;
    mutable std::optional<Id> variable_;
};

bool is_tracing();

/// Throws ValueError for an integer that does not fit, unless it may wrap.
Id constant(Scalar number, DType dtype, bool may_wrap = false);
/// The least or the greatest finite value.
Id extreme(DType dtype, bool is_greatest);
Id apply_traced(ir::Op op, const std::vector<Id>& operands, DType result);

/// The result is stored in `result`, as a number of the dtype `to`.
void apply_on_host(ir::Op op, std::initializer_list<Scalar> operands, DType from, DType to,
                   void* result);

}  // namespace fusile::detail
