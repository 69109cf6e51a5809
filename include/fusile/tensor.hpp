#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <fusile/call_site.hpp>
#include <fusile/defaults.hpp>
#include <fusile/device.hpp>
#include <fusile/dim.hpp>
#include <fusile/dtype.hpp>
#include <fusile/scalar.hpp>
#include <fusile/shape.hpp>

namespace fusile {

namespace graph {
class Node;
}
namespace detail {
struct Key;
struct TensorParts;
}  // namespace detail

/// An immutable array on a device. Ops only record what to do; reading a tensor runs it.
/// Copies are cheap and share their data.
class Tensor {
public:
    /// A tensor without a value, to be assigned later. Any other use throws ValueError.
    Tensor() = default;
    Tensor(const Tensor&) = default;
    Tensor(Tensor&&) = default;
    Tensor& operator=(const Tensor&) & = default;
    Tensor& operator=(Tensor&&) & = default;
    ~Tensor() = default;

    template <class T>
    void operator=(T&& /*values*/) && {
        static_assert(sizeof(T) == 0,
                      "x[i] is a new tensor, so assigning to it would change nothing; write x = "
                      "fu::set_subscript(x, {i}, values)");
    }

    /// False until it is assigned, and after it is moved from.
    bool has_value() const { return node_ != nullptr; }

    /// These read sizes as integers, so they throw ShapeError for one that is symbolic.
    const Shape& shape(CallSite site = CallSite::current()) const;
    /// The extent of one axis, which may be negative.
    std::int64_t shape(int axis, CallSite site = CallSite::current()) const;
    /// The number of elements.
    std::int64_t size(CallSite site = CallSite::current()) const;
    std::int64_t nbytes(CallSite site = CallSite::current()) const;

    /// The same as Dims, which under `export_graph` may be symbolic.
    const Dims& dims() const;
    const Dim& dim(int axis, CallSite site = CallSite::current()) const;
    Dim count() const;

    int ndim() const;
    DType dtype() const;
    Device device() const;

    /// NumPy's `x[i]` and `x[i, j]`, from <fusile/subscripts.hpp>. Each is an integer, a tensor,
    /// `fu::newaxis`, `fu::ellipsis` or a slice in braces: `x({1, -1}, 0)` is `x[1:-1, 0]`.
    Tensor operator[](const detail::Key& i) const;
    Tensor operator()(const detail::Key& i, const detail::Key& j) const;
    Tensor operator()(const detail::Key& i, const detail::Key& j, const detail::Key& k) const;
    Tensor operator()(const detail::Key& i, const detail::Key& j, const detail::Key& k,
                      const detail::Key& l) const;

    /// The same as `fu::astype`.
    Tensor astype(DType dtype, CallSite site = CallSite::current()) const;

    /// The same values on another device. A move between devices evaluates the tensor.
    Tensor to(Device device) const;

    /// The only element. Throws ValueError unless `T` holds it exactly; `astype` is what rounds.
    template <Element T>
    T item(CallSite site = CallSite::current()) const {
        require_one_element(site);
        T value{};
        read(&value, dtype_of<T>, "item");
        return value;
    }

    /// The elements in row-major order. Throws ValueError unless `T` holds each exactly.
    template <Element T>
    std::vector<T> to_vector() const {
        constexpr bool is_bool = std::is_same_v<T, bool>;
        std::vector<std::conditional_t<is_bool, std::uint8_t, T>> values(
            static_cast<std::size_t>(size()));
        read(values.data(), dtype_of<T>, "to_vector");
        if constexpr (is_bool) {
            return {values.begin(), values.end()};
        } else {
            return values;
        }
    }

    /// The elements in row-major order and in their own dtype. `from_bytes` is the reverse.
    std::vector<std::byte> to_bytes() const;

    /// Copies the elements, in row-major order and in their own dtype, to `nbytes()` host bytes.
    void copy_to_host(void* destination) const;

private:
    friend class Operand;
    friend struct detail::TensorParts;

    const std::shared_ptr<graph::Node>& node() const;
    void require_one_element(CallSite site) const;
    void read(void* destination, DType as, const char* op) const;

    std::shared_ptr<graph::Node> node_;
    int result_ = 0;
};

/// A Tensor, or a graph's parameter, which is one with a shape in its type.
template <class T>
concept TensorLike = std::is_base_of_v<Tensor, std::remove_cvref_t<T>>;

/// The text that NumPy's `print` gives for the same array.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// What ops take: a tensor, a number or a Dim, with the line that passed it. Never named by a
/// caller.
class Operand {
public:
    Operand(Tensor tensor, CallSite site = CallSite::current());
    Operand(Scalar number, CallSite site = CallSite::current()) : number_(number), site_(site) {}
    template <Element T>
    Operand(T number, CallSite site = CallSite::current()) : number_(number), site_(site) {}
    /// A size is a number too, and alone it is a tensor that stands for one.
    Operand(const Dim& size, CallSite site = CallSite::current());
    ~Operand();
    Operand(const Operand&) = delete;
    Operand& operator=(const Operand&) = delete;

    /// The tensor. Throws TypeError, in the name of `op`, if this is a number.
    const Tensor& tensor(const char* op) const;
    const std::optional<Scalar>& number() const { return number_; }
    bool is_size() const { return is_size_; }
    CallSite site() const { return site_; }

private:
    mutable Tensor tensor_;  // that of a size is made on demand
    std::optional<Scalar> number_;
    CallSite site_;
    bool is_size_ = false;
};

}  // namespace fusile
