// 64-bit integer arithmetic in 32-bit words.
#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lower {

/// The bits of a 64-bit integer, as two uint32. Unless a function says otherwise it is unsigned.
struct WordPair {
    lang::Expr low;
    lang::Expr high;

    /// From a bool or an integer of 32 bits, extended by its sign if it has one.
    static WordPair extend(lang::Expr x);
    /// The whole part of a float32 that is in range, signed or not.
    static WordPair truncate(lang::Expr x);

    lang::Expr is_negative() const { return bitcast(high, int32) < 0; }
    /// The size of a signed number.
    WordPair absolute() const;
    /// Rounded to nearest.
    lang::Expr to_float32() const;
};

WordPair select(lang::Expr condition, const WordPair& a, const WordPair& b);

WordPair operator+(const WordPair& a, const WordPair& b);
WordPair operator-(const WordPair& a, const WordPair& b);
WordPair operator-(const WordPair& x);
WordPair operator*(const WordPair& a, const WordPair& b);
/// `b` is not 0.
WordPair operator/(const WordPair& a, const WordPair& b);

/// `count` is a uint32 below 64.
WordPair operator<<(const WordPair& x, lang::Expr count);
WordPair shift_right(const WordPair& x, lang::Expr count, bool is_signed);

lang::Expr is_equal(const WordPair& a, const WordPair& b);
lang::Expr is_less(const WordPair& a, const WordPair& b, bool is_signed = false);

}  // namespace fusile::lower
