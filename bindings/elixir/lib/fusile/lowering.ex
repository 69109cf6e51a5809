defmodule Fusile.Lowering do
  @moduledoc false
  # Nx's ops, written in Fusile's. The back end and the compiler share these, and none needs Nx.
  # Each takes the arguments of its `Nx.Backend` callback, with native tensors in place of Nx's.
  # `out` has the type and the shape that Nx expects.

  import Fusile.Lowering.Ops
  alias Fusile.Lowering.{Elementwise, Indexing, Layout, LinAlg, Products, Reductions, Windows}

  @callbacks [
    {Elementwise, Enum.map(Elementwise.unary(), &{&1, 2})},
    {Elementwise, Enum.map(Elementwise.binary(), &{&1, 3})},
    {Elementwise, as_type: 2, bitcast: 2, select: 4, clip: 4},
    {Layout, reshape: 2, squeeze: 3, broadcast: 4, transpose: 3, reverse: 3, pad: 4},
    {Layout, concatenate: 3, stack: 3},
    {Indexing, slice: 5, put_slice: 4, gather: 4, indexed_add: 5, indexed_put: 5},
    {Reductions, all: 3, any: 3, sum: 3, product: 3, reduce_max: 3, reduce_min: 3},
    {Reductions, argmax: 3, argmin: 3, sort: 3, argsort: 3, reduce: 5},
    {Windows, window_sum: 4, window_product: 4, window_max: 4, window_min: 4},
    {Windows, window_reduce: 6, window_scatter_max: 6, window_scatter_min: 6},
    {Products, dot: 7, conv: 4, fft: 3, ifft: 3},
    {LinAlg, triangular_solve: 4}
  ]

  @doc "The names and arities of the callbacks that `call/3` takes."
  def callbacks, do: Enum.flat_map(@callbacks, &elem(&1, 1))

  for {module, callbacks} <- @callbacks, {name, _arity} <- callbacks do
    def call(unquote(name), out, arguments),
      do: unquote(module) |> apply(unquote(name), [out | arguments]) |> conform(out, unquote(name))
  end

  @blocks %{
    Nx.Block.CumulativeSum => {Reductions, :cumulative_sum},
    Nx.Block.CumulativeProduct => {Reductions, :cumulative_prod},
    Nx.Block.CumulativeMin => {Reductions, :cumulative_min},
    Nx.Block.CumulativeMax => {Reductions, :cumulative_max},
    Nx.Block.TopK => {Reductions, :top_k},
    Nx.Block.Take => {Indexing, :take},
    Nx.Block.TakeAlongAxis => {Indexing, :take_along_axis},
    Nx.Block.LinAlg.Cholesky => {LinAlg, :cholesky},
    Nx.Block.LinAlg.Determinant => {LinAlg, :determinant},
    Nx.Block.LinAlg.Solve => {LinAlg, :solve},
    Nx.Block.LinAlg.LU => {LinAlg, :lu},
    Nx.Block.LinAlg.QR => {LinAlg, :qr},
    Nx.Block.LinAlg.Eigh => {LinAlg, :eigh},
    Nx.Block.LinAlg.SVD => {LinAlg, :svd}
  }

  @doc "Whether Fusile has something better for an `Nx.block/4` than the block's own definition."
  def block?(%kind{}), do: is_map_key(@blocks, kind)

  @doc "One result for each of `outs`. The lowering gets the last of those, and the options."
  def block(%kind{} = options, outs, arguments) do
    {module, name} = Map.fetch!(@blocks, kind)
    results = apply(module, name, [List.last(outs) | arguments] ++ [options])
    Enum.zip_with(List.wrap(results), outs, &conform(&1, &2, name))
  end

  @rearranging ~w(reshape squeeze broadcast transpose reverse slice gather take take_along_axis)a

  # Fusile's truth is a bool, its positions and its sums of integers have 64 bits, and the lowerings
  # leave out the axes of extent 1 that Nx keeps.
  defp conform(x, %{type: type, shape: shape}, name) do
    x = cast(x, if(name in @rearranging, do: Fusile.Type.carrier(type), else: type))
    if shape(x) == Tuple.to_list(shape), do: x, else: op(:reshape, [x, shape])
  end
end
