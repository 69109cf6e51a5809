// The ops of src/base/sizes/op.hpp, on BigInts.

const realBits = new DataView(new ArrayBuffer(8));
const bitsOf = (real) => (realBits.setFloat64(0, real), realBits.getBigInt64(0));
const realOf = (bits) => (realBits.setBigInt64(0, bits), realBits.getFloat64(0));
const onReals = (op) => (a, b) => bitsOf(op(realOf(a), realOf(b)));

const Op = {
    add: (a, b) => a + b,
    multiply: (a, b) => a * b,
    quotient: (a, b) => (b === 0n ? 0n : a / b),
    remainder: (a, b) => (b === 0n ? 0n : a % b),
    min: (a, b) => (a < b ? a : b),
    max: (a, b) => (a > b ? a : b),
    gcd: (a, b) => (b === 0n ? Op.max(a, -a) : Op.gcd(b, a % b)),
    bit_width: (a) => (a === 0n ? 0n : BigInt(BigInt.asUintN(64, a).toString(2).length)),
    reciprocal: (a, b) => (a < 1n ? 0n : BigInt.asIntN(64, ((1n << (b - 1n + Op.bit_width(a - 1n))) + a - 1n) / a)),
    to_real: (a) => bitsOf(Number(a)),
    to_integer: (a) => (realOf(a) > 0 ? BigInt(Math.trunc(Math.min(realOf(a), 2 ** 62))) : 0n),
    real_add: onReals((x, y) => x + y),
    real_multiply: onReals((x, y) => x * y),
    real_divide: onReals((x, y) => x / y),
    real_min: onReals((x, y) => (y < x ? y : x)),
    real_max: onReals((x, y) => (x < y ? y : x)),
    real_less: (a, b) => BigInt(realOf(a) < realOf(b)),
};
