defmodule Fusile.Graph do
  @moduledoc """
  A function that was traced, or saved as a `.fusile` file. It runs on the device of its inputs, at
  any sizes within its bounds, and is compiled when it first does. Each function gives
  `{:ok, value}` or `{:error, message}`.

  The transforms make a graph of others, and nest in any order. `by` and `mapped` are places among
  the inputs, from 0.
  """

  alias Fusile.{Collector, Native, NIF, Trace, Type}

  @type t :: reference()
  @typedoc "Fixed, or a named size, perhaps with its greatest value."
  @type extent :: integer() | String.t() | {String.t(), integer()}
  @type spec :: %{optional(:name) => String.t(), type: term(), shape: tuple() | [extent()]}

  @doc """
  Calls `fun` with a list of stand-ins for the inputs, and records the ops and graphs that this
  process runs meanwhile. `fun` gives the list of outputs. The other tensors that it uses become
  the graph's weights.
  """
  @spec trace([spec()], ([Native.tensor()] -> [Native.tensor()])) :: Native.result(t())
  def trace(inputs, fun) do
    with {:ok, specs} <- native_specs(inputs),
         {:ok, trace, stand_ins} <- Collector.run(fn -> NIF.begin_trace(specs) end) do
      outputs = Trace.within(trace, fn -> fun.(Enum.map(stand_ins, &elem(&1, 1))) end)
      Collector.run(fn -> NIF.finish_trace(trace, outputs) end)
    end
  end

  @doc "Gives the outputs of `graph`, and then the gradients of the first."
  def value_and_grad(graph, by \\ [0]), do: transform(:value_and_grad, graph, nil, by)

  @doc "Also takes a cotangent for each output, and also gives one for each of `by`."
  def vjp(graph, by \\ [0]), do: transform(:vjp, graph, nil, by)

  @doc "Also takes a tangent for each of `by`, and also gives one for each output."
  def jvp(graph, by \\ [0]), do: transform(:jvp, graph, nil, by)

  @doc "The `mapped` inputs and all outputs gain a first axis of extent `batch`."
  def vmap(graph, mapped, batch), do: transform(:vmap, graph, nil, mapped, batch)

  @doc """
  Takes a condition, such as `Fusile.Native.call(:less, [x, 0])` gives for a scalar, and then the
  inputs that both branches take.
  """
  def cond(if_true, if_false), do: transform(:cond, if_true, if_false, [])

  @doc "Gives its inputs to `body`, and its outputs to it again, as long as `test` holds of them."
  def while(test, body), do: transform(:while, test, body, [])

  @doc """
  A loop whose state is the first `carried` inputs and outputs of `body`. The others gain a first
  axis, with a position for each of the steps.
  """
  def scan(body, carried, steps), do: transform(:scan, body, nil, [carried], steps)

  @doc "Verifies the file, and runs nothing of it."
  @spec load(String.t()) :: Native.result(t())
  def load(path), do: Collector.run(fn -> NIF.load_graph(path) end)

  @spec save(t(), String.t()) :: Native.result(String.t())
  def save(graph, path), do: Collector.run(fn -> NIF.save_graph(graph, path) end)

  @doc "The outputs, in order."
  @spec run(t(), [Native.tensor()]) :: Native.result([Native.tensor()])
  def run(graph, inputs) do
    with {:ok, named} <- Collector.run(fn -> NIF.run_graph(Trace.current(), graph, inputs) end),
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

  defp transform(name, graph, other, integers, extent \\ 0),
    do: Collector.run(fn -> NIF.transform_graph(name, graph, other, integers, extent) end)

  defp native_specs([]), do: {:ok, []}

  defp native_specs([%{type: type, shape: shape} = input | others]) do
    extents = if is_tuple(shape), do: Tuple.to_list(shape), else: shape

    with {:ok, dtype} <- Type.to_dtype(type),
         {:ok, specs} <- native_specs(others),
         do: {:ok, [{Map.get(input, :name, ""), dtype, extents} | specs]}
  end

  defp native_specs(_), do: {:error, "the inputs are no list of maps with a :type and a :shape"}

  defp spec({name, dtype, shape}),
    do: %{name: name, type: Type.from_dtype(dtype), shape: List.to_tuple(shape)}
end
