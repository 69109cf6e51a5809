defmodule Fusile.Values do
  @moduledoc "Between lists of numbers and native tensors."

  alias Fusile.Native

  defdelegate ok(result), to: Fusile.Error, as: :ok!

  def tensor(values, type \\ {:f, 32}, shape \\ nil) do
    bytes = for value <- values, into: <<>>, do: encode(value, type)
    ok(Native.from_binary(bytes, type, shape || {length(values)}, :cpu))
  end

  def values({:ok, tensor}), do: values(tensor)

  def values(tensor) do
    bytes = ok(Native.to_binary(tensor))

    case ok(Native.dtype(tensor)) do
      {:f, bits} -> for <<x::float-native-size(bits) <- bytes>>, do: x
      {:s, bits} -> for <<x::signed-native-size(bits) <- bytes>>, do: x
      {:u, bits} -> for <<x::native-size(bits) <- bytes>>, do: x
    end
  end

  defp encode(:nan, {:f, 32}), do: <<0x7FC00000::native-32>>
  defp encode(:infinity, {:f, 32}), do: <<0x7F800000::native-32>>
  defp encode(value, {:f, bits}), do: <<value::float-native-size(bits)>>
  defp encode(value, {_, bits}), do: <<value::native-size(bits)>>
end
