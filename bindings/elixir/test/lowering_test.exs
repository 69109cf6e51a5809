defmodule Fusile.LoweringTest do
  # Nx's meanings where they are not Fusile's. These need no Nx; those in test/nx ask Nx itself.
  use ExUnit.Case, async: true
  import Fusile.Values
  alias Fusile.Lowering
  alias Fusile.Lowering.{Creation, Ops}

  @f32 {:f, 32}
  @s32 {:s, 32}

  defp lower(name, type, shape, arguments) do
    result = Lowering.call(name, %{type: type, shape: shape}, arguments)
    assert Ops.spec(result) == %{type: type, shape: Tuple.to_list(shape)}
    values(result)
  end

  defp iota(shape), do: Creation.iota(%{type: @f32, shape: shape}, nil, :cpu)
  defp scalar(x, type \\ @s32), do: Creation.constant(%{type: type, shape: {}}, x, :cpu)

  test "numbers wrap, and the infinities saturate" do
    x = tensor([300.7, -1.5, 1.0e30, :nan, :infinity])
    assert lower(:as_type, {:u, 8}, {5}, [x]) == [44, 255, 0, 0, 255]
    assert values(scalar(200, {:s, 8})) == [-56]
  end

  test "truth is a byte, and integers of either sign compare exactly" do
    {small, large} = {tensor([-1, 1], @s32), tensor([2 ** 64 - 1, 0], {:u, 64})}
    assert lower(:less, {:u, 8}, {2}, [small, large]) == [1, 0]
    assert lower(:less, {:u, 8}, {2}, [large, small]) == [0, 1]
  end

  test "NaN is the greatest number, and sorts are stable" do
    x = tensor([1, :nan, 3, 1, :infinity])
    assert lower(:argsort, @s32, {5}, [x, [axis: 0, direction: :desc]]) == [1, 4, 2, 0, 3]
    outs = [%{type: @f32, shape: {4}}, %{type: @s32, shape: {4}}]
    [_, indices] = Lowering.block(%{__struct__: Nx.Block.TopK, k: 4}, outs, [x])
    assert values(indices) == [1, 4, 2, 0]
    assert lower(:argmin, @s32, {}, [tensor([0, 2, 0]), [tie_break: :high]]) == [2]
  end

  test "a slice that would overrun moves inside" do
    x = iota({5})

    for start <- [9, scalar(9)] do
      assert lower(:slice, @f32, {2}, [x, [start], [3], [2]]) == [2, 4]
      assert lower(:put_slice, @f32, {5}, [x, [start], tensor([7, 8])]) == [0, 1, 2, 7, 8]
    end

    assert lower(:slice, @f32, {2}, [x, [scalar(-1)], [2], [1]]) == [0, 1]
  end

  test "pad crops and spreads" do
    for value <- [9, scalar(9)],
        do: assert(lower(:pad, @f32, {5}, [iota({3}), value, [{-1, 1, 1}]]) == [9, 1, 9, 2, 9])
  end

  test "each coordinate of an index is checked" do
    gather = &lower(:gather, @f32, {1}, [iota({2, 3}), tensor(&1, @s32, {1, 2}), [axes: [0, 1]]])
    assert gather.([1, 2]) == [5]

    for index <- [[0, 3], [1, -1]],
        do: assert_raise(Fusile.Error, ~r/out of range/, fn -> gather.(index) end)
  end

  test "a reduction by a function goes in order" do
    digits = fn x, number -> Ops.op(:add, [Ops.op(:multiply, [number, 10]), x]) end
    assert lower(:reduce, @f32, {2}, [iota({2, 3}), scalar(7), [axes: [1]], digits]) == [7012, 7345]
  end

  test "windows" do
    x = tensor([-3, -1, -2, -5])
    options = [padding: [{1, 0}], strides: [1], window_dilations: [1]]
    assert lower(:window_max, @f32, {4}, [x, {2}, options]) == [-3, -1, -1, -2]
    arguments = [x, tensor([1, 2, 4, 8]), scalar(0), {2}, options]
    assert lower(:window_scatter_max, @f32, {4}, arguments) == [1, 6, 8, 0]
  end

  test "products" do
    x = iota({2, 2})
    assert lower(:dot, @f32, {2}, [x, [1], [0], x, [1], [0]]) == [1, 13]

    options =
      [strides: [1], padding: [{1, -1}], input_dilation: [2], kernel_dilation: [1]] ++
        [feature_group_size: 1, batch_group_size: 1] ++
        for key <- ~w(input_permutation kernel_permutation output_permutation)a,
            do: {key, [0, 1, 2]}

    {signal, filter} = {tensor([1, 2, 3], @f32, {1, 1, 3}), tensor([1, 10], @f32, {1, 1, 2})}
    assert lower(:conv, @f32, {1, 1, 4}, [signal, filter, options]) == [10, 1, 20, 2]
  end
end
