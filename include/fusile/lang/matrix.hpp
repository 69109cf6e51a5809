// Matrices of 16 x 16 that a subgroup holds and multiplies together: on tensor cores if the device
// has them and the operands are 16-bit floats, and else with plain arithmetic. As with the subgroup
// ops, every invocation of the group must reach each call.
#pragma once

#include <vector>

#include <fusile/lang/arrays.hpp>

namespace fusile {

inline constexpr int matrix_side = 16;

enum class MatrixOrder : std::uint8_t { row_major, column_major };

namespace detail {

enum class MatrixUse : std::uint8_t { left, right, sum };

/// What one invocation holds of a matrix.
using Fragment = std::vector<Traced>;

struct MatrixPlace {
    ArrayId array;
    Subscript first;
    Subscript stride;
    MatrixOrder order;
};

Fragment filled_matrix(MatrixUse use, Id value);
Fragment load_matrix(MatrixUse use, const MatrixPlace& place);
void store_matrix(const Fragment& sums, const MatrixPlace& place);
void add_product(Fragment& sums, const Fragment& left, const Fragment& right, DType operand_dtype,
                 CallSite site);

template <Numeric T, MatrixUse use>
class Matrix {
public:
    /// The same value everywhere.
    explicit Matrix(const Value<T>& value = {}) : fragment_(filled_matrix(use, value.id())) {}

    /// Loads it. Its lines start at `first` and are `stride` elements apart. Both are the same in
    /// all the lanes, and multiples of 8.
    template <bool is_writable>
    Matrix(const Elements<T, is_writable>& array, const Subscript& first, const Subscript& stride,
           MatrixOrder order = MatrixOrder::row_major)
        : fragment_(load_matrix(use, {array.id(), first, stride, order})) {}

    Matrix(const Matrix&) = default;
    Matrix& operator=(const Matrix&) & = default;
    ~Matrix() = default;

    /// Not for programs.
    explicit Matrix(Fragment fragment) : fragment_(std::move(fragment)) {}
    const Fragment& fragment() const { return fragment_; }

protected:
    Fragment& own_fragment() { return fragment_; }

private:
    Fragment fragment_;
};

}  // namespace detail

/// The two operands of a matrix product.
template <Numeric T>
using LeftMatrix = detail::Matrix<T, detail::MatrixUse::left>;
template <Numeric T>
using RightMatrix = detail::Matrix<T, detail::MatrixUse::right>;

/// What products are added to.
template <Numeric T>
class SumMatrix : public detail::Matrix<T, detail::MatrixUse::sum> {
public:
    using detail::Matrix<T, detail::MatrixUse::sum>::Matrix;

    /// The operands are converted to `T` first.
    template <class Input>
    void add_product(const LeftMatrix<Input>& left, const RightMatrix<Input>& right,
                     CallSite site = CallSite::current()) {
        static_assert(RealElement<Input> || std::same_as<T, float>,
                      "products of 16-bit floats add up in a fu::SumMatrix<float>");
        detail::add_product(this->own_fragment(), left.fragment(), right.fragment(),
                            detail::dtype_for<Input>, site);
    }

    /// A scalar lambda of each element.
    template <class Function>
    auto map(const Function& function) const {
        using Result = typename decltype(function(Value<T>()))::Element;
        detail::Fragment mapped;
        for (const detail::Traced& sum : this->fragment())
            mapped.emplace_back(function(Value<T>(sum.get())).id());
        return SumMatrix<Result>(std::move(mapped));
    }

    template <bool is_writable>
    void store(const detail::Elements<T, is_writable>& array, const detail::Subscript& first,
               const detail::Subscript& stride, MatrixOrder order = MatrixOrder::row_major) const {
        static_assert(is_writable,
                      "a fu::In is only read; declare the parameter fu::InOut or fu::Out");
        detail::store_matrix(this->fragment(), {array.id(), first, stride, order});
    }
};

}  // namespace fusile
