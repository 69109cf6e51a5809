#include "runtime/lapack.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fusile/interrupts.hpp>

#include "base/os/cores.hpp"
#include "base/os/float_mode.hpp"
#include "base/os/thread_pool.hpp"
#include "base/types/error.hpp"
#include "runtime/lapack_api.hpp"

namespace fusile::runtime {
namespace {

/// A matrix in column-major order, as LAPACK takes it.
template <class T>
struct HostMatrix {
    HostMatrix(int height, int width)
        : rows(height), columns(width), values(static_cast<std::size_t>(height) * width) {}

    T& at(int row, int column) { return values[static_cast<std::size_t>(column) * rows + row]; }
    T* data() { return values.data(); }

    int rows;
    int columns;
    std::vector<T> values;
};

/// The real numbers of one result for all the matrices so far, in row-major order.
class HostResult {
public:
    void add(double value) { parts_.push_back(value); }
    void add(std::complex<double> value) {
        parts_.insert(parts_.end(), {value.real(), value.imag()});
    }

    template <class T>
    void add(HostMatrix<T>& matrix) {
        for (int row = 0; row < matrix.rows; ++row) {
            for (int column = 0; column < matrix.columns; ++column) add(matrix.at(row, column));
        }
    }

    void end_matrix(bool has_failed) {
        if (has_failed)
            std::fill(parts_.begin() + done_, parts_.end(),
                      std::numeric_limits<double>::quiet_NaN());
        done_ = std::ssize(parts_);
    }

    template <class Part>
    void upload(Driver& driver, Memory memory) const {
        const std::vector<Part> rounded(parts_.begin(), parts_.end());
        driver.upload({memory.handle, std::ssize(rounded) * bytes_of(dtype_of<Part>)},
                      rounded.data());
    }

private:
    std::vector<double> parts_;
    std::int64_t done_ = 0;
};

/// Each method adds one matrix's results, and says whether LAPACK succeeded.
template <class T>
class Factoriser {
public:
    Factoriser(const FactorCall& call, std::span<HostResult> results)
        : call_(call),
          results_(results),
          m_(static_cast<int>(call.rows)),
          n_(static_cast<int>(call.columns)),
          k_(std::min(m_, n_)) {}

    bool operator()(HostMatrix<T>& a) {
        switch (call_.kind) {
        case Factorisation::determinant: return determinant(a);
        case Factorisation::qr: return qr(a);
        case Factorisation::svd: return svd(a);
        case Factorisation::eigh: return eigh(a);
        case Factorisation::eig: return eig(a);
        case Factorisation::cofactors: break;
        }
        return cofactors(a);
    }

private:
    static const Lapack<T>& lapack() {
        static const auto& loaded = *new Lapack<T>;
        return loaded;
    }

    // Asks the LAPACK routine how much workspace it needs, and calls it again with that.
    template <class Element = T, class Routine>
    static bool with_workspace(Routine routine) {
        Element wanted = 0;
        if (!routine(&wanted, -1)) return false;
        std::vector<Element> room(static_cast<std::size_t>(std::real(wanted)) + 1);
        return routine(room.data(), static_cast<int>(room.size()));
    }

    template <class... Values>
    void give(Values&... values) {
        std::size_t next = 0;
        ((next < results_.size() ? results_[next++].add(values) : void()), ...);
    }

    bool determinant(HostMatrix<T>& a) {
        std::vector<int> pivots(n_);
        lapack().lu(n_, n_, a.data(), n_, pivots.data());  // fails only if singular
        T product = 1;
        T sign = 1;
        double log_size = 0;
        for (int i = 0; i < n_; ++i) {
            const T pivot = pivots[i] == i + 1 ? a.at(i, i) : -a.at(i, i);
            product *= pivot;
            sign *= pivot == T(0) ? T(0) : pivot / std::abs(pivot);
            log_size += std::log(std::abs(pivot));
        }
        if (!std::isnormal(std::abs(product))) product = sign * std::exp(log_size);
        give(product, sign, log_size);
        return true;
    }

    // From A = P L U, the adjugate is adj(U) inv(L) adj(P). Its transpose has the cofactors.
    bool cofactors(HostMatrix<T>& a) {
        std::vector<int> pivots(n_);
        lapack().lu(n_, n_, a.data(), n_, pivots.data());
        HostMatrix<T> x = adjugate_of_upper(a);
        for (int column = n_ - 1; column >= 0; --column) {
            for (int later = column + 1; later < n_; ++later) {
                for (int row = 0; row < n_; ++row)
                    x.at(row, column) -= x.at(row, later) * a.at(later, column);
            }
        }
        double sign = 1;
        for (int column = n_ - 1; column >= 0; --column) {
            if (pivots[column] == column + 1) continue;
            std::swap_ranges(&x.at(0, column), &x.at(0, column) + n_, &x.at(0, pivots[column] - 1));
            sign = -sign;
        }
        for (const T value : x.values) results_[0].add(sign * value);
        return true;
    }

    // The adjugate grows by a row and a column at a time, which never divides by a zero pivot. Each
    // row is first divided by its pivot's magnitude, so that no partial product overflows.
    HostMatrix<T> adjugate_of_upper(HostMatrix<T>& u) const {
        const auto size_of = [&](int row) {
            return u.at(row, row) == T(0) ? 1 : std::abs(u.at(row, row));
        };
        HostMatrix<T> x(n_, n_);
        T leading_minor = 1;
        long double all_sizes = 1;
        for (int k = 0; k < n_; ++k) {
            const T pivot = u.at(k, k) / size_of(k);
            for (int column = 0; column < k; ++column) {
                const T above = u.at(column, k) / size_of(column);
                for (int row = 0; row <= column; ++row) {
                    x.at(row, k) -= x.at(row, column) * above;
                    x.at(row, column) *= pivot;
                }
            }
            x.at(k, k) = leading_minor;
            leading_minor *= pivot;
            all_sizes *= size_of(k);
        }
        for (int column = 0; column < n_; ++column) {
            const auto other_sizes = static_cast<double>(all_sizes / size_of(column));
            for (int row = 0; row <= column; ++row) x.at(row, column) *= other_sizes;
        }
        return x;
    }

    bool qr(HostMatrix<T>& a) {
        const int width = call_.vectors == Vectors::complete ? m_ : k_;
        std::vector<T> scales(k_);
        const bool has_reflected = with_workspace([&](T* room, int size) {
            return lapack().reflect(m_, n_, a.data(), m_, scales.data(), room, size);
        });
        HostMatrix<T> r(width, n_);
        for (int column = 0; column < n_; ++column)
            std::copy_n(&a.at(0, column), std::min(column + 1, k_), &r.at(0, column));
        HostMatrix<T> q(m_, width);
        std::copy_n(a.data(), static_cast<std::size_t>(m_) * k_, q.data());
        const bool has_formed = with_workspace([&](T* room, int size) {
            return lapack().form_q(m_, width, k_, q.data(), m_, scales.data(), room, size);
        });
        give(r, q);
        return has_reflected && has_formed;
    }

    bool svd(HostMatrix<T>& a) {
        const bool is_bare = call_.vectors == Vectors::none;
        const bool is_complete = call_.vectors == Vectors::complete;
        const char job = is_bare ? 'N' : is_complete ? 'A' : 'S';
        HostMatrix<double> s(k_, 1);
        HostMatrix<T> u(m_, is_bare ? 1 : is_complete ? m_ : k_);
        HostMatrix<T> vh(is_bare ? 1 : is_complete ? n_ : k_, n_);
        std::vector<int> integers(8 * static_cast<std::size_t>(k_));
        HostMatrix<double> reals(Lapack<T>::is_real ? 0 : k_, 2 * std::max(m_, n_) + 5 * k_ + 7);
        const bool has_converged = with_workspace([&](T* room, int size) {
            const auto run = [&](auto... more_room) {
                return lapack().svd(job, m_, n_, a.data(), m_, s.data(), u.data(), m_, vh.data(),
                                    vh.rows, room, size, more_room..., integers.data());
            };
            return Lapack<T>::is_real ? run() : run(reals.data());
        });
        give(s, u, vh);
        return has_converged;
    }

    bool eigh(HostMatrix<T>& a) {
        HostMatrix<double> values(n_, 1);
        std::vector<int> integers(3 + 5 * static_cast<std::size_t>(n_));
        HostMatrix<double> reals(Lapack<T>::is_real ? 0 : n_, 2 * n_ + 6);
        const bool has_converged = with_workspace([&](T* room, int size) {
            const auto run = [&](auto... more_room) {
                return lapack().eigh(vector_job(), 'L', n_, a.data(), n_, values.data(), room, size,
                                     more_room..., integers.data(),
                                     static_cast<int>(integers.size()));
            };
            return Lapack<T>::is_real ? run()
                                      : run(reals.data(), static_cast<int>(reals.values.size()));
        });
        give(values, a);
        return has_converged;
    }

    bool eig(HostMatrix<T>& a) {
        if (std::ranges::all_of(a.values, [](T x) { return std::imag(x) == 0; }))
            return real_eig(a);
        HostMatrix<T> values(n_, 1);
        HostMatrix<T> vectors(n_, n_);
        HostMatrix<double> reals(n_, 2);
        const bool has_converged = with_workspace([&](T* room, int size) {
            return lapack().complex_eig('N', vector_job(), n_, a.data(), n_, values.data(),
                                        vectors.data(), n_, vectors.data(), n_, room, size,
                                        reals.data());
        });
        give(values, vectors);
        return has_converged;
    }

    // In real arithmetic, each eigenvalue is exactly real or one of an exactly conjugate pair.
    bool real_eig(const HostMatrix<T>& given) {
        HostMatrix<double> a(n_, n_);
        std::ranges::transform(given.values, a.data(), [](T x) { return std::real(x); });
        HostMatrix<double> parts(n_, 2);
        HostMatrix<double> packed(n_, n_);
        const bool has_converged = with_workspace<double>([&](double* room, int size) {
            return lapack().real_eig('N', vector_job(), n_, a.data(), n_, &parts.at(0, 0),
                                     &parts.at(0, 1), packed.data(), n_, packed.data(), n_, room,
                                     size);
        });
        HostMatrix<std::complex<double>> values(n_, 1);
        HostMatrix<std::complex<double>> vectors(n_, n_);
        for (int k = 0; has_converged && k < n_; ++k) {
            const double imaginary = parts.at(k, 1);
            values.at(k, 0) = {parts.at(k, 0), imaginary};
            // A pair's two columns hold the real and the imaginary part of its first vector.
            for (int row = 0; row < n_; ++row) {
                vectors.at(row, k) = imaginary < 0
                                         ? std::conj(vectors.at(row, k - 1))
                                         : std::complex(packed.at(row, k),
                                                        imaginary > 0 ? packed.at(row, k + 1) : 0);
            }
        }
        give(values, vectors);
        return has_converged;
    }

    char vector_job() const { return call_.vectors == Vectors::none ? 'N' : 'V'; }

    const FactorCall& call_;
    std::span<HostResult> results_;
    int m_;
    int n_;
    int k_;
};

template <class Stored, class Wide>
void factorise_as(const FactorCall& call, std::span<const Memory> buffers, Driver& driver) {
    std::vector<Stored> given(call.batches * call.rows * call.columns);
    driver.download(given.data(), {buffers[0].handle, std::ssize(given) * bytes_of(call.dtype)});
    std::vector<HostResult> results(buffers.size() - 1);
    Factoriser<Wide> factoriser(call, results);
    HostMatrix<Wide> a(static_cast<int>(call.rows), static_cast<int>(call.columns));
    for (auto next = given.begin(); next != given.end();) {
        InterruptScope::poll();
        const OpenBlasCalls calls(1, os::allowed_threads());
        const os::StandardFloatMode mode;
        for (int row = 0; row < a.rows; ++row) {
            for (int column = 0; column < a.columns; ++column, ++next)
                a.at(row, column) =
                    call.kind == Factorisation::eigh && column > row ? 0 : Wide(*next);
        }
        // LAPACK may loop for ever on a matrix that is not finite, so zeros stand in for it.
        const bool is_finite =
            std::ranges::all_of(a.values, [](Wide x) { return std::isfinite(std::abs(x)); });
        if (!is_finite) std::ranges::fill(a.values, 0);
        const bool has_succeeded = factoriser(a) && is_finite;
        for (HostResult& result : results) result.end_matrix(!has_succeeded);
    }
    for (std::size_t i = 0; i < results.size(); ++i)
        results[i].upload<decltype(std::real(Stored()))>(driver, buffers[i + 1]);
}

// LAPACK counts in 32 bits. For vectors, it asks for a workspace of a little over 2 n^2 numbers in
// `eigh`, and 4 n^2 in `svd`, whose complex form takes 5 n^2 and 2 m n real ones.
void require_countable_workspace(const FactorCall& call) {
    const auto n = static_cast<double>(std::min(call.rows, call.columns));
    const auto m = static_cast<double>(std::max(call.rows, call.columns));
    double numbers = m;
    if (call.vectors != Vectors::none && call.kind == Factorisation::eigh)
        numbers = 2 * n * n + 6 * n + 1;
    if (call.vectors != Vectors::none && call.kind == Factorisation::svd)
        numbers = is_complex(call.dtype) ? n * (std::max(5 * n, 2 * m + 2 * n) + 5)
                                         : 4 * n * n + 7 * n + m;
    if (numbers > std::numeric_limits<int>::max()) {
        fail<ValueError>(
            "a {} x {} matrix is too large for this factorisation: LAPACK's workspace would have "
            "over 2^31 numbers",
            call.rows, call.columns);
    }
}

}  // namespace

void factorise(const FactorCall& call, std::span<const Memory> buffers, Driver& driver) {
    using Complex = std::complex<double>;
    require_countable_workspace(call);
    const os::UnboundScope openblas_starts_threads;
    switch (call.dtype) {
    case float32: return factorise_as<float, double>(call, buffers, driver);
    case float64: return factorise_as<double, double>(call, buffers, driver);
    case complex64: return factorise_as<std::complex<float>, Complex>(call, buffers, driver);
    default: return factorise_as<Complex, Complex>(call, buffers, driver);
    }
}

}  // namespace fusile::runtime
