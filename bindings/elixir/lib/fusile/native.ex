defmodule Fusile.Native do
  @moduledoc """
  Fusile's tensors without Nx, and the common ops under Nx's names.

  Each function gives `{:ok, value}` or `{:error, message}`, and works on a dirty scheduler. Ops are
  only recorded; `to_binary/1` runs them, fused. A type is `{:f, 32}`, `:f32` or `"f32"`, a shape is
  a tuple or a list, and a device is `:cpu`, `:cuda` or a name such as `"cuda:1"`. Truth is
  `{:u, 8}`. Either operand of a binary op may be a number.
  """

  alias Fusile.{Collector, NIF, Trace, Type}

  @type tensor :: reference()
  @type result(value) :: {:ok, value} | {:error, String.t()}

  @doc """
  Any of Fusile's ops by name, with its C++ arguments and then its options:
  `call(:softmax, [x, -1])`, `call("nn.gelu", [x, approximate: true])`.
  """
  @spec call(atom() | String.t(), list()) :: result(tensor())
  def call(op, arguments) do
    case call_list(op, arguments) do
      {:ok, [tensor]} -> {:ok, tensor}
      {:ok, _} -> {:error, "#{op} does not give one tensor; use call_list"}
      error -> error
    end
  end

  @doc "For an op that gives several tensors."
  @spec call_list(atom() | String.t(), list()) :: result([tensor()])
  def call_list(op, arguments) do
    with {:ok, named} <- call_named(op, arguments), do: {:ok, Enum.map(named, &elem(&1, 1))}
  end

  def from_binary(binary, type, shape, device \\ nil) do
    with {:ok, dtype} <- Type.to_dtype(type),
         {:ok, model} <- call(:zeros, [shape, dtype, device: device]),
         do: Collector.run(fn -> NIF.from_binary_like(binary, model) end)
  end

  def to_binary(tensor), do: Collector.run(fn -> NIF.to_binary(tensor) end)

  @doc """
  Frees a tensor without waiting for the garbage collector, or once the pending tensors that read it
  have been computed. Gives `:deallocated` or `:already_deallocated`. Any later use is an error.
  """
  defdelegate deallocate(tensor), to: NIF

  @doc "The bytes that tensors hold, on all devices."
  def live_bytes, do: {:ok, elem(NIF.memory(), 0)}

  def to_type(tensor, type) do
    with {:ok, dtype} <- Type.to_dtype(type), do: call(:astype, [tensor, dtype])
  end

  def dtype(tensor) do
    with {:ok, {dtype, _, _}} <- NIF.describe(tensor), do: {:ok, Type.from_dtype(dtype)}
  end

  def t_shape(tensor) do
    with {:ok, {_, shape, _}} <- NIF.describe(tensor), do: {:ok, List.to_tuple(shape)}
  end

  def device(tensor) do
    with {:ok, {_, _, device}} <- NIF.describe(tensor), do: {:ok, device}
  end

  def to_device(tensor, device), do: call(:to_device, [tensor, device: device])

  def is_cuda_available, do: {:ok, match?({:ok, _}, call(:zeros, [[], device: :cuda]))}

  @doc "The numbers from `start` up to but without `stop`, in this shape."
  def arange(start, stop, type, shape, device \\ nil) do
    with {:ok, line} <- call(:arange, [start, stop, device: device]),
         {:ok, typed} <- to_type(line, type),
         do: reshape(typed, shape)
  end

  def reshape(tensor, shape), do: call(:reshape, [tensor, shape])
  def broadcast_to(tensor, shape), do: call(:broadcast_to, [tensor, shape])
  def permute(tensor, axes), do: call(:permute_dims, [tensor, axes])
  def squeeze(tensor, axes), do: call(:squeeze, [tensor, axes])
  def narrow(tensor, axis, start, length), do: call(:narrow, [tensor, axis, start, length])
  def chunk(tensor, pieces, axis \\ 0), do: call_list(:chunk, [tensor, pieces, axis])
  def concatenate(tensors, axis), do: call(:concat, [tensors, axis])

  def slice_scatter(tensor, values, axis, start),
    do: call(:slice_scatter, [tensor, values, axis, start])

  def pad_with_zeros(tensor, before, beyond, axis \\ 0) do
    with {:ok, front} <- call(:moveaxis, [tensor, axis, 0]),
         {:ok, {_, [_ | others], _}} <- NIF.describe(front),
         {:ok, padded} <-
           call(:pad, [front, [[before, beyond] | Enum.map(others, fn _ -> [] end)]]),
         do: call(:moveaxis, [padded, 0, axis])
  end

  @doc "Each line along `axis` has indices of its own."
  def gather(tensor, indices, axis), do: call(:take_along_axis, [tensor, indices, axis])
  def index_select(tensor, indices, axis), do: call(:take, [tensor, indices, axis])

  def index_add(tensor, indices, values, axis),
    do: call(:index_add, [tensor, indices, values, axis])

  def where_cond(condition, on_true, on_false), do: call(:where, [condition, on_true, on_false])
  def clamp(tensor, low, high), do: call(:clip, [tensor, low, high])
  def matmul(left, right), do: call(:matmul, [left, right])

  for op <- [:conv1d, :conv2d] do
    @doc "The options are `:stride`, `:padding`, `:dilation` and `:groups`."
    def unquote(op)(tensor, kernel, options \\ []),
      do: call(unquote(op), [tensor, kernel | options])
  end

  for {name, op} <-
        [sum: :sum, product: :prod, argmax: :argmax, argmin: :argmin] ++
          [reduce_max: :max, reduce_min: :min] do
    @doc "Over one axis, a list of them, or with `nil` all."
    def unquote(name)(tensor, axes \\ nil, keep_axes \\ false),
      do: call(unquote(op), [tensor, axes, keepdims: keep_axes])
  end

  for op <- [:all, :any] do
    def unquote(op)(tensor, axes \\ nil, keep_axes \\ false),
      do: truth(unquote(op), [tensor, axes, keepdims: keep_axes])
  end

  same = fn names -> Enum.map(names, &{&1, &1}) end

  unary =
    same.(~w(abs acos acosh asin asinh atan atanh cbrt ceil cos cosh count_leading_zeros erf erfc)a) ++
      same.(~w(exp expm1 floor imag log log1p real rsqrt sigmoid sign sin sinh sqrt tan tanh)a) ++
      [negate: :negative, erf_inv: :erfinv, bitwise_not: :bitwise_invert, round: :round_away] ++
      [conjugate: :conj, population_count: :popcount]

  for {name, op} <- unary do
    def unquote(name)(tensor), do: call(unquote(op), [tensor])
  end

  for {name, op} <- [is_nan: :isnan, is_infinity: :isinf, logical_not: :logical_not] do
    def unquote(name)(tensor), do: truth(unquote(op), [tensor])
  end

  binary =
    same.(~w(add subtract multiply divide pow atan2 quotient bitwise_and bitwise_or bitwise_xor)a) ++
      [left_shift: :bitwise_left_shift, right_shift: :bitwise_right_shift] ++
      [min: :minimum, max: :maximum, remainder: :fmod]

  for {name, op} <- binary do
    def unquote(name)(left, right), do: call(unquote(op), [left, right])
  end

  for op <-
        ~w(equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor)a do
    def unquote(op)(left, right), do: truth(unquote(op), [left, right])
  end

  @doc """
  A map of the tensors in a .npy, .npz, .safetensors or .safetensors.index.json file. That of a .npy
  has the name `""`. A member whose dtype Fusile lacks is `{:error, message}`.
  """
  def load(path, device \\ nil) do
    with {:ok, named} <- call_named(:load, [path, device: device]), do: {:ok, Map.new(named)}
  end

  defp call_named(op, arguments),
    do: Collector.run(fn -> NIF.call(Trace.current(), op, arguments) end)

  defp truth(op, arguments) do
    with {:ok, flags} <- call(op, arguments), do: call(:astype, [flags, :uint8])
  end
end
