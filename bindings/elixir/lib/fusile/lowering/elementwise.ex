defmodule Fusile.Lowering.Elementwise do
  @moduledoc false
  # Nx has promotion rules of its own, so operands are cast to the result's type first.

  import Fusile.Lowering.Ops

  same = fn names -> Enum.map(names, &{&1, &1}) end

  @functions same.(~w(acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1)a) ++
               same.(~w(floor log log1p rsqrt sign sin sinh sqrt tan tanh count_leading_zeros)a) ++
               [negate: :negative, erf_inv: :erfinv, round: :round_away] ++
               [bitwise_not: :bitwise_invert, population_count: :popcount]

  # These give a narrower type than they take.
  @properties same.([:abs, :real, :imag]) ++ [is_nan: :isnan, is_infinity: :isinf]

  @arithmetic same.(~w(add subtract multiply divide pow atan2 quotient)a) ++
                same.(~w(bitwise_and bitwise_or bitwise_xor)a) ++
                [left_shift: :bitwise_left_shift, right_shift: :bitwise_right_shift] ++
                [min: :minimum, max: :maximum, remainder: :fmod]

  @comparisons ~w(equal not_equal less less_equal greater greater_equal)a
  @logic ~w(logical_and logical_or logical_xor)a

  def unary, do: Keyword.keys(@functions ++ @properties) ++ [:cbrt, :sigmoid, :conjugate]
  def binary, do: Keyword.keys(@arithmetic) ++ @comparisons ++ @logic

  for {name, op} <- @functions do
    def unquote(name)(out, x), do: op(unquote(op), [cast(x, out.type)])
  end

  for {name, op} <- @properties do
    def unquote(name)(_out, x), do: op(unquote(op), [x])
  end

  for {name, op} <- @arithmetic do
    def unquote(name)(out, a, b), do: op(unquote(op), [cast(a, out.type), cast(b, out.type)])
  end

  for name <- @comparisons do
    def unquote(name)(_out, a, b), do: op(unquote(name), comparable(a, type(a), b, type(b)))
  end

  for name <- @logic do
    def unquote(name)(_out, a, b), do: op(unquote(name), [truth(a), truth(b)])
  end

  def cbrt(%{type: {:c, _}}, x), do: op(:pow, [x, 1 / 3])
  def cbrt(out, x), do: op(:cbrt, [cast(x, out.type)])

  def sigmoid(%{type: {:c, _}}, x),
    do: op(:reciprocal, [op(:add, [op(:exp, [op(:negative, [x])]), 1])])

  def sigmoid(out, x), do: op(:sigmoid, [cast(x, out.type)])

  def conjugate(out, x), do: op(:conj, [cast(x, out.type)])

  def select(out, condition, a, b),
    do: op(:where, [truth(condition), cast(a, out.type), cast(b, out.type)])

  def clip(out, x, low, high), do: op(:clip, Enum.map([x, low, high], &cast(&1, out.type)))

  def bitcast(out, x), do: op(:bitcast, [x, dtype(out.type)])

  def as_type(%{type: {to, _} = type} = out, x) do
    case type(x) do
      {:c, _} when to != :c -> as_type(out, op(:real, [x]))
      {from, _} when from in [:f, :bf] and to in [:s, :u] -> wrapped(x, type)
      _ -> cast(x, type)
    end
  end

  # Fusile saturates every float that does not fit. Nx does so for the infinities, and wraps the
  # rest.
  defp wrapped(x, type) do
    size = op(:abs, [if(type(x) == {:f, 64}, do: x, else: cast(x, {:f, 32}))])
    excess = op(:multiply, [op(:trunc, [op(:multiply, [size, 2.0 ** -64])]), 2.0 ** 64])
    low = cast(op(:subtract, [size, excess]), {:u, 64})
    signed = op(:where, [op(:less, [x, 0]), op(:negative, [low]), low])
    op(:where, [op(:isinf, [x]), cast(x, type), cast(signed, type)])
  end

  # No type holds both, so a negative number and its partner are replaced by 0 and 1.
  defp comparable(a, {:s, _}, b, {:u, 64}) do
    negative? = op(:less, [a, 0])
    [op(:where, [negative?, 0, cast(a, {:u, 64})]), op(:where, [negative?, 1, b])]
  end

  defp comparable(a, {:u, 64}, b, {:s, _} = signed),
    do: Enum.reverse(comparable(b, signed, a, {:u, 64}))

  defp comparable(a, _, b, _), do: [a, b]
end
