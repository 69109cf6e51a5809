defmodule Fusile.Lowering.Ops do
  @moduledoc false
  # What the lowerings are written in: native calls that raise their errors.

  import Fusile.Error, only: [ok!: 1]
  alias Fusile.{Native, NIF, Type}

  def op(name, arguments), do: ok!(Native.call(name, arguments))
  def op_list(name, arguments), do: ok!(Native.call_list(name, arguments))

  def type(x), do: ok!(Native.dtype(x))
  def dtype(type), do: ok!(Type.to_dtype(type))
  def device(x), do: ok!(Native.device(x))
  def shape(x), do: elem(ok!(NIF.describe(x)), 1)
  def rank(x), do: length(shape(x))
  def extent(x, axis), do: Enum.at(shape(x), axis)
  def axes(x), do: Enum.to_list(0..(rank(x) - 1)//1)

  @doc "What `Fusile.Graph.trace/2` takes for an input like `x`."
  def spec(x), do: %{type: type(x), shape: shape(x)}

  @doc "Fusile's conversion. Nx's differs in narrowing floats to integers, and complex to real."
  def cast(x, type) do
    {current, _, _} = ok!(NIF.describe(x))
    if current == dtype(type), do: x, else: op(:astype, [x, dtype(type)])
  end

  def truth(x), do: op(:not_equal, [x, 0])

  @doc "0 to `count - 1`, on the device of `x`."
  def positions(count, x), do: op(:arange, [count, device: device(x)])

  @doc "`x` with the `first` axes before all others."
  def to_front(x, first), do: op(:permute_dims, [x, first ++ (axes(x) -- first)])

  @doc "Undoes `permute_dims` by `order`."
  def unpermute(x, order) do
    inverse = order |> Enum.with_index() |> Enum.sort() |> Enum.map(&elem(&1, 1))
    op(:permute_dims, [x, inverse])
  end
end
