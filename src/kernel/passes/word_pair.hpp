// 64-bit integer arithmetic in 32-bit words.
#pragma once

#include "kernel/dsl/expr.hpp"

namespace fusile::lower {

/// The bits of a 64-bit integer, as two uint32. Unless a function says otherwise it is unsigned.
struct WordPair {
    lang::Expr low;
    lang::Expr high;

    /// Extends a bool or a 32-bit integer, by its sign if it has one.
    static WordPair extend(lang::Expr x);
    /// The whole part of a float32 that is in range, signed or not.
    static WordPair truncate(lang::Expr x);

    lang::Expr is_negative() const { return bitcast(high, int32) < 0; }
    /// The magnitude of a signed number.
    WordPair absolute() const;
    /// Rounds to the nearest float32.
    lang::Expr to_float32() const;
};

WordPair select(lang::Expr condition, const WordPair& a, const WordPair& b);

WordPair operator+(const WordPair& a, const WordPair& b);
WordPair operator-(const WordPair& a, const WordPair& b);
WordPair operator-(const WordPair& x);
WordPair operator*(const WordPair& a, const WordPair& b);
/// `b` must not be 0.
WordPair operator/(const WordPair& a, const WordPair& b);

/// `count` must be a uint32 below 64.
WordPair operator<<(const WordPair& x, lang::Expr count);
WordPair shift_right(const WordPair& x, lang::Expr count, bool is_signed);

lang::Expr is_equal(const WordPair& a, const WordPair& b);
lang::Expr is_less(const WordPair& a, const WordPair& b, bool is_signed = false);

}  // namespace fusile::lower
