// Case labels for the ops and instructions that a switch treats alike: `case FUSILE_MATH_OPS:`.
//
// No switch over them has a `default`. A new one therefore does not compile until it joins a
// family, or every pass says what becomes of it. A compound op or a derived function joins by its
// row in <fusile/scalar_op_list.hpp>.
#pragma once

#include "kernel/ir/kernel.hpp"

// clang-format off
/// Makes labels of one of those lists: `FUSILE_COMPOUND_OP_LIST(FUSILE_CASE)`.
#define FUSILE_CASE(name, ...) case ir::Op::name:

#define FUSILE_CONVERSION_OPS ir::Op::cast: case ir::Op::bitcast: case ir::Op::truncate

/// `split_complex_numbers` removes them.
#define FUSILE_COMPLEX_PART_OPS ir::Op::complex: case ir::Op::real: case ir::Op::imag

#define FUSILE_ARITHMETIC_OPS \
    ir::Op::add: case ir::Op::subtract: case ir::Op::multiply: case ir::Op::divide: \
    case ir::Op::mul_hi: case ir::Op::fma: case ir::Op::negative: case ir::Op::abs: \
    case ir::Op::copysign: case ir::Op::sqrt: case ir::Op::fence: case ir::Op::dot_bytes

#define FUSILE_TRUNCATED_DIVISION_OPS ir::Op::quotient: case ir::Op::fmod
/// `expand_floored_division` removes them.
#define FUSILE_FLOORED_DIVISION_OPS ir::Op::floor_divide: case ir::Op::remainder

#define FUSILE_MIN_MAX_OPS ir::Op::minimum: case ir::Op::maximum

#define FUSILE_ROUNDING_OPS ir::Op::floor: case ir::Op::ceil: case ir::Op::trunc: case ir::Op::rint

#define FUSILE_LOGIC_OPS \
    ir::Op::bit_and: case ir::Op::bit_or: case ir::Op::bit_xor: case ir::Op::bit_not

#define FUSILE_SHIFT_OPS ir::Op::shift_left: case ir::Op::shift_right

#define FUSILE_BIT_COUNT_OPS ir::Op::popcount: case ir::Op::count_leading_zeros

#define FUSILE_COMPARISON_OPS \
    ir::Op::equal: case ir::Op::not_equal: case ir::Op::less: case ir::Op::less_equal

/// `expand_compound_ops` removes them.
#define FUSILE_COMPOUND_OPS \
    ir::Op::relu: case ir::Op::sign: case ir::Op::nextafter: case ir::Op::integer_power: \
    case ir::Op::scale: case ir::Op::threefry: FUSILE_COMPOUND_OP_LIST(FUSILE_CASE) \
    case ir::Op::isinf

// The math functions, by the pass that inlines them where a device has none.
#define FUSILE_DERIVED_MATH_OPS \
    ir::Op::sinh: case ir::Op::cosh: case ir::Op::asinh: case ir::Op::acosh: \
    FUSILE_DERIVED_FUNCTION_LIST(FUSILE_CASE) case ir::Op::atanh
#define FUSILE_RARER_MATH_OPS \
    ir::Op::cbrt: case ir::Op::pow: case ir::Op::exp2: case ir::Op::expm1: case ir::Op::log2: \
    case ir::Op::log10: case ir::Op::log1p: case ir::Op::tan: case ir::Op::asin: \
    case ir::Op::acos: case ir::Op::atan: case ir::Op::atan2: case ir::Op::erfc: case ir::Op::erfinv
#define FUSILE_COMMON_MATH_OPS \
    ir::Op::rsqrt: case ir::Op::exp: case ir::Op::log: case ir::Op::sin: case ir::Op::cos: \
    case ir::Op::tanh: case ir::Op::erf

#define FUSILE_MATH_OPS \
    FUSILE_DERIVED_MATH_OPS: case FUSILE_RARER_MATH_OPS: case FUSILE_COMMON_MATH_OPS

/// Every op but the math functions.
#define FUSILE_EXACT_OPS \
    FUSILE_CONVERSION_OPS: case FUSILE_ARITHMETIC_OPS: case FUSILE_TRUNCATED_DIVISION_OPS: \
    case FUSILE_MIN_MAX_OPS: case FUSILE_ROUNDING_OPS: case FUSILE_LOGIC_OPS: \
    case FUSILE_SHIFT_OPS: case FUSILE_BIT_COUNT_OPS: case FUSILE_COMPARISON_OPS: \
    case ir::Op::isnan: case ir::Op::select: case FUSILE_LOWERED_OPS

/// Those that no back end meets.
#define FUSILE_LOWERED_OPS \
    FUSILE_COMPLEX_PART_OPS: case FUSILE_FLOORED_DIVISION_OPS: case FUSILE_COMPOUND_OPS

#define FUSILE_ACCESS_KINDS \
    ir::Kind::load: case ir::Kind::store: case ir::Kind::atomic: case ir::Kind::atomic_exchange: \
    case ir::Kind::compare_exchange

#define FUSILE_GRID_KINDS \
    ir::Kind::group_count: case ir::Kind::grid_barrier: case ir::Kind::wait_for_launches

#define FUSILE_TENSOR_CORE_KINDS \
    ir::Kind::copy_async: case ir::Kind::commit_copies: case ir::Kind::wait_for_copies: \
    case ir::Kind::load_blocks: case ir::Kind::multiply_blocks: case ir::Kind::round_pair: \
    case ir::Kind::extract_word: case ir::Kind::permute_bytes: case ir::Kind::fma_pairs: \
    case ir::Kind::multiply_tiles: case ir::Kind::wait_for_tiles: case ir::Kind::copy_tile: \
    case ir::Kind::init_mbarrier: case ir::Kind::arrive: case ir::Kind::wait_for_phase: \
    case ir::Kind::limit_registers

/// Those that a function of scalars is made of. They are written alike in every dialect.
#define FUSILE_SCALAR_KINDS \
    ir::Kind::constant: case ir::Kind::parameter: case ir::Kind::apply: case ir::Kind::variable: \
    case ir::Kind::read: case ir::Kind::assign: case ir::Kind::result: case ir::Kind::when: \
    case ir::Kind::loop: case ir::Kind::repeat: case ir::Kind::jump

/// All the others, which only a kernel has.
#define FUSILE_KERNEL_KINDS \
    ir::Kind::argument: case ir::Kind::group_id: case ir::Kind::local_id: case ir::Kind::pack: \
    case ir::Kind::extract: case ir::Kind::prefetch: case ir::Kind::barrier: \
    case FUSILE_GRID_KINDS: \
    case ir::Kind::shuffle_xor: case ir::Kind::shuffle: case ir::Kind::broadcast: \
    case ir::Kind::ballot: case FUSILE_ACCESS_KINDS: case FUSILE_TENSOR_CORE_KINDS
// clang-format on
