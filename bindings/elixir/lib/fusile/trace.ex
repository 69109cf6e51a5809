defmodule Fusile.Trace do
  @moduledoc false
  # The trace that this process is recording. A process moves between the VM's threads, so the trace
  # is kept in its dictionary, and goes along with each call of the NIF.

  def current, do: Process.get(__MODULE__)

  def within(trace, fun) do
    outer = Process.put(__MODULE__, trace)

    try do
      fun.()
    after
      Process.put(__MODULE__, outer)
    end
  end
end
