defmodule Fusile.Compiler.Cache do
  @moduledoc false
  # The graphs that were used last, for all processes. The agent only owns the table. Processes that
  # miss at the same time each make the graph, and none waits for another.

  use Agent

  @capacity 1024

  def start_link(_),
    do: Agent.start_link(fn -> :ets.new(__MODULE__, [:public, :named_table]) end)

  def fetch(key, make) do
    case :ets.lookup(__MODULE__, key) do
      [{_, value, _}] ->
        :ets.update_element(__MODULE__, key, {3, now()})
        value

      [] ->
        value = make.()
        :ets.insert(__MODULE__, {key, value, now()})
        if :ets.info(__MODULE__, :size) > @capacity, do: drop_oldest()
        value
    end
  end

  defp drop_oldest do
    oldest = Enum.min(:ets.select(__MODULE__, [{{:_, :_, :"$1"}, [], [:"$1"]}]))
    :ets.match_delete(__MODULE__, {:_, :_, oldest})
  end

  defp now, do: System.unique_integer([:monotonic])
end
