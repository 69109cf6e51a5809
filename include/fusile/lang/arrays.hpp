// A kernel's memory: its tensors, and its shared and local arrays.
#pragma once

#include <span>
#include <vector>

#include <fusile/call_site.hpp>
#include <fusile/lang/operators.hpp>
#include <fusile/shape.hpp>

namespace fusile {
namespace detail {

struct ArrayId {
    int number = 0;
    BlockId home;
};

/// An index of any integer type, with the line that it is on.
struct Subscript {
    Subscript(Id index, CallSite line) : id(index), site(line) {}
    template <Int I>
    Subscript(const Value<I>& index, CallSite line = CallSite::current())
        : id(index.id()), site(line) {}
    template <Int I>
    Subscript(I index, CallSite line = CallSite::current())
        : id(constant(index,
                      index == static_cast<I>(static_cast<std::int32_t>(index)) ? int32 : int64)),
          site(line) {}

    Id id;
    CallSite site;
};

/// An element whose bounds have been checked.
struct Location {
    int array;
    Id index;
    Id enabled;
    CallSite site;
    BlockId home;
};

enum class Measure : std::uint8_t { size, extent, stride };

ArrayId declare_array(bool is_shared, DType dtype, int width, const Shape& shape);
int ndim_of(ArrayId array);
Id measure(ArrayId array, Measure what, int axis, DType dtype);
Location locate(ArrayId array, const std::vector<Subscript>& subscripts, bool is_flat);
std::vector<Id> load(const Location& location);
void store(const Location& location, std::span<const Id> values);

/// For an exchange the op is `cast`, and for a compare-exchange `select`.
Id atomic(const Location& location, ir::Op op, const std::vector<Id>& operands);
void copy_async(ArrayId to, const Subscript& to_index, ArrayId from, const Subscript& from_index,
                int count);

/// What an array of `T` holds in each place.
template <class T>
struct Contents {
    using Type = Value<T>;
    static constexpr int width = 1;
    static Type of(const std::vector<Id>& ids) { return Type(ids[0]); }
    static std::vector<Id> ids(const Type& value) { return {value.id()}; }
};

template <class T, int N>
struct Contents<Vec<T, N>> {
    using Type = Vec<T, N>;
    static constexpr int width = N;
    static Type of(const std::vector<Id>& ids) {
        Type vector;
        for (int i = 0; i < vector.size(); ++i) vector[i] = Value<T>(ids[i]);
        return vector;
    }
    static std::vector<Id> ids(const Type& vector) {
        std::vector<Id> all;
        for (int i = 0; i < vector.size(); ++i) all.push_back(vector[i].id());
        return all;
    }
};

template <class T>
inline constexpr DType dtype_in = dtype_for<typename Contents<T>::Type::Element>;

/// What indexing gives. Assigning to it stores; once it has a name it is a copy, as with `auto` in
/// C++.
template <class T, bool is_writable>
class Place : public Contents<T>::Type {
    using Base = typename Contents<T>::Type;

public:
    explicit Place(const Location& location)
        : Base(Contents<T>::of(load(location))), location_(location) {}
    Place(const Place&) = default;
    ~Place() = default;

    void operator=(const Base& value) && { store(location(), Contents<T>::ids(value)); }
    void operator=(const Place& value) && { store(location(), Contents<T>::ids(value)); }
    void operator=(const Base& value) & { Base::operator=(value); }
    void operator=(const Place& value) & { Base::operator=(value); }

    /// Not for programs.
    const Location& location() const {
        static_assert(is_writable,
                      "a fu::In is only read; declare the parameter fu::InOut or fu::Out");
        return location_;
    }

private:
    Location location_;
};

/// Elements of a type or of a `Vec`, in row-major order.
template <class T, bool is_writable>
class Elements {
public:
    explicit Elements(ArrayId array) : array_(array) {}

    /// By position among all the elements.
    Place<T, is_writable> operator[](const Subscript& position) const {
        return at({position}, true);
    }

    /// By coordinates, one for each axis.
    Place<T, is_writable> operator()(const Subscript& i) const { return at({i}); }
    Place<T, is_writable> operator()(const Subscript& i, const Subscript& j) const {
        return at({i, j});
    }
    Place<T, is_writable> operator()(const Subscript& i, const Subscript& j,
                                     const Subscript& k) const {
        return at({i, j, k});
    }
    Place<T, is_writable> operator()(const Subscript& i, const Subscript& j, const Subscript& k,
                                     const Subscript& l) const {
        return at({i, j, k, l});
    }

    int ndim() const { return ndim_of(array_); }

    /// These count vectors if the elements are vectors. A launch throws if `I` is too narrow.
    template <Int I = std::int32_t>
    Value<I> size() const {
        return Value<I>(measure(array_, Measure::size, 0, dtype_of<I>));
    }
    template <Int I = std::int32_t>
    Value<I> shape(int axis) const {
        return Value<I>(measure(array_, Measure::extent, axis, dtype_of<I>));
    }
    template <Int I = std::int32_t>
    Value<I> stride(int axis) const {
        return Value<I>(measure(array_, Measure::stride, axis, dtype_of<I>));
    }

    /// Not for programs.
    ArrayId id() const { return array_; }

private:
    Place<T, is_writable> at(const std::vector<Subscript>& subscripts, bool is_flat = false) const {
        return Place<T, is_writable>(locate(array_, subscripts, is_flat));
    }

    ArrayId array_;
};

}  // namespace detail

/// A tensor that the kernel reads. `T` is an element type or a `Vec`.
template <class T>
class In : public detail::Elements<T, false> {
public:
    using detail::Elements<T, false>::Elements;
};

/// A tensor that the kernel changes.
template <class T>
class InOut : public detail::Elements<T, true> {
public:
    using detail::Elements<T, true>::Elements;
};

/// A tensor that the kernel fills. Its old values are not there, and what is left out is
/// unspecified.
template <class T>
class Out : public detail::Elements<T, true> {
public:
    using detail::Elements<T, true>::Elements;
};

/// An array that a group's invocations share. It starts with nothing in it. Copies are the same
/// one.
template <class T>
class Shared : public detail::Elements<T, true> {
public:
    template <Int... Extents>
    explicit Shared(Int auto extent, Extents... more)
        : detail::Elements<T, true>(detail::declare_array(
              true, detail::dtype_in<T>, detail::Contents<T>::width,
              {static_cast<std::int64_t>(extent), static_cast<std::int64_t>(more)...})) {}
};

/// An invocation's own array, for traced indices. It starts as zeros.
template <class T>
class Local : public detail::Elements<T, true> {
public:
    template <Int... Extents>
    explicit Local(Int auto extent, Extents... more)
        : detail::Elements<T, true>(detail::declare_array(
              false, detail::dtype_in<T>, detail::Contents<T>::width,
              {static_cast<std::int64_t>(extent), static_cast<std::int64_t>(more)...})) {}
    Local(const Local&) = delete;
    Local& operator=(const Local&) = delete;
    ~Local() = default;
};

/// Starts to copy `count` neighbouring elements. Both positions must be multiples of that power of
/// two. With tensor cores, 16 bytes go straight to shared memory while the kernel goes on.
template <ValueType T>
void copy_async(const Shared<T>& to, const detail::Subscript& to_position, const In<T>& from,
                const detail::Subscript& from_position, int count) {
    detail::copy_async(to.id(), to_position, from.id(), from_position, count);
}

/// Ends a batch of this invocation's copies.
void commit_copies();
/// Waits until only its latest `batches_left` batches can be under way. A barrier then shows the
/// rest to the group.
void wait_for_copies(int batches_left = 0);

}  // namespace fusile
