defmodule Fusile.NativeTest do
  use ExUnit.Case, async: true
  import Bitwise
  import Fusile.Values
  alias Fusile.Native

  defp matrix, do: ok(Native.arange(0, 6, :s32, {2, 3}))
  defp ints(values, shape \\ nil), do: tensor(values, {:s, 32}, shape)

  test "every type keeps its bytes" do
    for {kind, widths} <- [s: [8, 16, 32, 64], u: [8, 64], f: [16, 32, 64], bf: [16], c: [64, 128]],
        bits <- widths do
      bytes = :binary.list_to_bin(Enum.to_list(1..div(6 * bits, 8)))
      x = ok(Native.from_binary(bytes, {kind, bits}, {2, 3}, :cpu))
      assert Native.to_binary(x) == {:ok, bytes}
      assert Native.dtype(x) == {:ok, {kind, bits}}
      assert Native.t_shape(x) == {:ok, {2, 3}}
    end

    assert values(Native.to_type(tensor([1.9, -1.9]), "s8")) == [1, -1]
    assert Native.to_binary(tensor([])) == {:ok, <<>>}
  end

  test "devices" do
    assert {:ok, has_cuda} = Native.is_cuda_available()
    assert match?({:ok, _}, Native.to_device(matrix(), :cuda)) == has_cuda
    moved = ok(Native.to_device(matrix(), :check))
    assert values(Native.add(moved, 1)) == [1, 2, 3, 4, 5, 6]
    assert Native.device(moved) == {:ok, "check"}
  end

  test "layout" do
    assert values(Native.permute(matrix(), [1, 0])) == [0, 3, 1, 4, 2, 5]
    assert values(Native.broadcast_to(ints([1, 2]), {2, 2})) == [1, 2, 1, 2]
    assert values(Native.narrow(matrix(), 1, 1, 2)) == [1, 2, 4, 5]

    assert values(Native.concatenate([matrix(), ints([7, 8], {2, 1})], 1)) == [
             0,
             1,
             2,
             7,
             3,
             4,
             5,
             8
           ]

    assert values(Native.slice_scatter(matrix(), ints([7, 8], {2, 1}), 1, 2)) == [0, 1, 7, 3, 4, 8]
    assert values(Native.pad_with_zeros(ints([1, 2]), 1, 2)) == [0, 1, 2, 0, 0]
    assert values(Native.pad_with_zeros(ints([1, 2], {2, 1}), 1, 0, 1)) == [0, 1, 0, 2]
    assert Enum.map(ok(Native.chunk(matrix(), 2)), &values({:ok, &1})) == [[0, 1, 2], [3, 4, 5]]

    assert matrix() |> Native.reshape({1, 6}) |> ok |> Native.squeeze(0) |> ok |> Native.t_shape() ==
             {:ok, {6}}
  end

  test "indices and choices" do
    assert values(Native.gather(matrix(), ints([2, 0], {2, 1}), 1)) == [2, 3]
    assert values(Native.index_select(matrix(), ints([2, 0]), 1)) == [2, 0, 5, 3]
    assert values(Native.index_add(ints([0, 0]), ints([1, 1]), ints([3, 4]), 0)) == [0, 7]
    assert values(Native.where_cond(tensor([1, 0], {:u, 8}), ints([1, 2]), ints([3, 4]))) == [1, 4]
    assert values(Native.clamp(matrix(), 1, 4)) == [1, 1, 2, 3, 4, 4]
    assert values(Native.clamp(tensor([-2, 2]), :neg_infinity, 1)) == [-2, 1]
  end

  test "products and reductions" do
    assert values(Native.matmul(matrix(), ints([1, 10, 100], {3, 1}))) == [210, 543]
    signal = tensor([1, 2, 3, 4], {:f, 32}, {1, 1, 4})
    kernel = tensor([1, 10], {:f, 32}, {1, 1, 2})
    assert values(Native.conv1d(signal, kernel)) == [21, 32, 43]
    assert values(Native.conv1d(signal, kernel, stride: 2, padding: 1)) == [10, 32, 4]
    image = ok(Native.reshape(signal, {1, 1, 2, 2}))
    assert values(Native.conv2d(image, ok(Native.reshape(kernel, {1, 1, 2, 1})))) == [31, 42]
    assert values(Native.sum(matrix(), [1], false)) == [3, 12]
    assert Native.t_shape(ok(Native.sum(matrix(), [0], true))) == {:ok, {1, 3}}
    assert values(Native.argmax(ints([1, 5, 5]), 0, false)) == [1]
    assert values(Native.argmin(ints([1, 5, 0]), 0, false)) == [2]
    assert values(Native.reduce_max(matrix(), 0, false)) == [3, 4, 5]
    assert values(Native.reduce_min(matrix(), 1, false)) == [0, 3]
    assert values(Native.all(matrix(), [1])) == [0, 1]
    assert Native.dtype(ok(Native.all(matrix()))) == {:ok, {:u, 8}}
  end

  test "math functions agree with Erlang's" do
    for op <- ~w(acos asin asinh atan atanh cos cosh erf erfc exp log sin sinh sqrt tan tanh)a do
      [found] = values(apply(Native, op, [tensor([0.3], {:f, 64})]))
      assert_in_delta found, apply(:math, op, [0.3]), 1.0e-14
    end

    assert_in_delta hd(values(Native.erf_inv(tensor([:math.erf(0.5)])))), 0.5, 1.0e-6
  end

  test "integer ops have Nx's meanings" do
    pairs = for a <- [-7, 0, 7], b <- [-2, 3], do: {a, b}
    {left, right} = Enum.unzip(pairs)

    for {op, reference} <- [
          quotient: &div/2,
          remainder: &rem/2,
          min: &min/2,
          max: &max/2,
          bitwise_xor: &bxor/2,
          subtract: &-/2
        ] do
      assert values(apply(Native, op, [ints(left), ints(right)])) ==
               for({a, b} <- pairs, do: reference.(a, b))
    end

    assert values(Native.left_shift(ints(left), 2)) == Enum.map(left, &(&1 <<< 2))
    assert values(Native.right_shift(ints(left), 1)) == Enum.map(left, &(&1 >>> 1))
    assert values(Native.bitwise_not(ints(left))) == Enum.map(left, &bnot/1)
    assert values(Native.negate(ints(left))) == Enum.map(left, &-/1)
  end

  test "halves round away from zero, and truth is a byte" do
    assert values(Native.round(tensor([0.5, 2.5, -2.5]))) == [1, 3, -3]
    ratios = ok(Native.divide(tensor([0, 1, 1]), tensor([0, 0, 1])))
    assert values(Native.is_nan(ratios)) == [1, 0, 0]
    assert values(Native.is_infinity(ratios)) == [0, 1, 0]
    less = ok(Native.less(ints([1, 2]), 2))
    assert values(Native.add(less, less)) == [2, 0]
  end

  test "errors name their causes" do
    for {result, phrase} <- [
          {Native.add(matrix(), ints([1, 2])), "(2, 3)"},
          {Native.from_binary(<<1>>, :f32, {2}), "8 bytes"},
          {Native.from_binary(<<1>>, {:f, 8}, {1}), "no type"},
          {Native.to_device(matrix(), :abacus), "abacus"},
          {Native.to_binary(ok(Native.index_select(matrix(), ints([9]), 0))), "index 9"},
          {Native.to_binary(ok(Native.broadcast_to(ints([1]), {1 <<< 50}))), "room"},
          {Native.load("missing.npy"), "missing.npy"}
        ] do
      assert {:error, message} = result
      assert message =~ phrase
    end
  end

  test "no argument takes the VM down" do
    :rand.seed(:exsss, 1)
    deep = Enum.reduce(1..10_000, 1, &[&1, &2])

    terms = [
      nil,
      -1,
      0,
      2,
      1 <<< 70,
      1.5,
      :f32,
      "x",
      <<0>>,
      [],
      [1 | 2],
      {3, 2},
      %{},
      self(),
      make_ref()
    ]

    terms = terms ++ [deep, {:axis, deep}, [matrix()], matrix(), matrix(), tensor([1.5])]

    for {name, arity} <- Native.__info__(:functions), _ <- 1..40 do
      arguments = for _ <- 1..arity//1, do: Enum.random(terms)
      assert {outcome, _} = apply(Native, name, arguments)
      assert outcome in [:ok, :error]
    end
  end

  @tag :tmp_dir
  test "a member of an unknown dtype leaves the others of its file", %{tmp_dir: folder} do
    header =
      ~s({"w":{"dtype":"F8_E8M0","shape":[1],"data_offsets":[0,1]},) <>
        ~s("b":{"dtype":"U8","shape":[1],"data_offsets":[1,2]}})

    path = Path.join(folder, "x.safetensors")
    File.write!(path, <<byte_size(header)::little-64, header::binary, 1, 2>>)
    assert {:ok, %{"w" => {:error, message} = w, "b" => b}} = Native.load(path, :cpu)
    assert values({:ok, b}) == [2]
    assert message =~ "F8_E8M0"
    assert Native.add(w, 1) == {:error, message}
  end

  test "many processes share a tensor, and a long chain compiles" do
    x = tensor([1, 2])

    chain = fn n -> Enum.reduce(1..(n * 100), x, fn _, y -> ok(Native.add(y, 1)) end) end

    found =
      1..8 |> Task.async_stream(&values({:ok, chain.(&1)}), timeout: :infinity) |> Enum.map(&ok/1)

    assert found == for(n <- 1..8, do: [1 + n * 100, 2 + n * 100])
  end
end
