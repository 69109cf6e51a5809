defmodule Fusile.Type do
  @moduledoc false

  @kinds [s: "int", u: "uint", f: "float", bf: "bfloat", c: "complex"]
  @widths [s: [8, 16, 32, 64], u: [8, 16, 32, 64], f: [16, 32, 64], bf: [16], c: [64, 128]]

  for {kind, word} <- @kinds, bits <- @widths[kind] do
    for type <- [{kind, bits}, :"#{kind}#{bits}", "#{kind}#{bits}"] do
      def to_dtype(unquote(type)), do: {:ok, unquote("#{word}#{bits}")}
    end
  end

  def to_dtype(type), do: {:error, "there is no type #{inspect(type)}"}

  for {kind, word} <- @kinds, bits <- @widths[kind] do
    def from_dtype(unquote("#{word}#{bits}")), do: unquote({kind, bits})
  end

  def from_dtype("bool"), do: {:u, 8}
end
