defmodule Fusile.Graph do
  @moduledoc """
  A function that was saved as a `.fusile` file. It runs on the device of its inputs, at any sizes
  within its bounds. Each function gives `{:ok, value}` or `{:error, message}`.
  """

  alias Fusile.{Collector, Native, NIF, Type}

  @type t :: reference()

  @doc "Verifies the file, and runs nothing of it."
  @spec load(String.t()) :: Native.result(t())
  def load(path), do: Collector.run(fn -> NIF.load_graph(path) end)

  @spec save(t(), String.t()) :: Native.result(String.t())
  def save(graph, path), do: Collector.run(fn -> NIF.save_graph(graph, path) end)

  @doc "The outputs, in order."
  @spec run(t(), [Native.tensor()]) :: Native.result([Native.tensor()])
  def run(graph, inputs) do
    with {:ok, named} <- Collector.run(fn -> NIF.run_graph(graph, inputs) end),
         do: {:ok, Enum.map(named, &elem(&1, 1))}
  end

  @doc """
  The name, type and shape of each input and output. An extent that is not fixed is text, as in
  `{"batch", 784}`.
  """
  @spec describe(t()) :: Native.result(%{inputs: [map()], outputs: [map()]})
  def describe(graph) do
    with {:ok, {inputs, outputs}} <- NIF.describe_graph(graph),
         do: {:ok, %{inputs: Enum.map(inputs, &spec/1), outputs: Enum.map(outputs, &spec/1)}}
  end

  defp spec({name, dtype, shape}),
    do: %{name: name, type: Type.from_dtype(dtype), shape: List.to_tuple(shape)}
end
