defmodule Fusile.Type do
  @moduledoc false

  @kinds [s: "int", u: "uint", f: "float", bf: "bfloat", c: "complex"]
  @widths [s: [8, 16, 32, 64], u: [8, 16, 32, 64], f: [16, 32, 64], bf: [16], c: [64, 128]]

  @carriers %{
    {:f, 8} => {:f, 16},
    {:f8_e4m3fn, 8} => {:f, 16},
    {:s, 2} => {:s, 8},
    {:s, 4} => {:s, 8},
    {:u, 2} => {:u, 8},
    {:u, 4} => {:u, 8}
  }

  @doc """
  The type that holds the values of one of Nx's. The narrowest are held
  exactly in a wider one. They can be read and rearranged, but no result is rounded to them.
  """
  def carrier(type), do: Map.get(@carriers, type, type)

  for {kind, word} <- @kinds, bits <- @widths[kind] do
    for type <- [{kind, bits}, :"#{kind}#{bits}", "#{kind}#{bits}"] do
      def to_dtype(unquote(type)), do: {:ok, unquote("#{word}#{bits}")}
    end
  end

  def to_dtype(type) when is_map_key(@carriers, type) do
    wider = inspect(carrier(type))
    {:error, "there is no type #{inspect(type)} to compute in; convert it to #{wider} first"}
  end

  def to_dtype(type), do: {:error, "there is no type #{inspect(type)} in Fusile"}

  for {kind, word} <- @kinds, bits <- @widths[kind] do
    def from_dtype(unquote("#{word}#{bits}")), do: unquote({kind, bits})
  end

  def from_dtype("float8_e5m2"), do: {:f, 8}
  def from_dtype("float8_e4m3fn"), do: {:f8_e4m3fn, 8}
  def from_dtype("bool"), do: {:u, 8}
end
