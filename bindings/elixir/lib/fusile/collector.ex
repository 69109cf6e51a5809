defmodule Fusile.Collector do
  @moduledoc false
  # To Erlang's garbage collector a tensor is a few words, so a process could leave gigabytes of dead
  # ones. Each process that calls Fusile therefore collects its garbage whenever tensors have taken
  # so much new memory. The count is of all processes, since tensors are sent between them.

  alias Fusile.NIF

  @least_growth 64 * 1024 * 1024

  @doc "Makes a call of the NIF. If it finds no memory, collects and makes it once more."
  def run(call) do
    collect_if_due()

    with {:no_memory, _} <- call.(),
         :ok <- collect_and_wait(),
         {:no_memory, message} <- call.(),
         do: {:error, message}
  end

  defp collect_if_due do
    {live, grown} = NIF.memory()
    collected_at = Process.get(__MODULE__)
    due? = collected_at != nil and grown - collected_at > max(@least_growth, div(live, 4))
    if due?, do: :erlang.garbage_collect()
    if due? or collected_at == nil, do: Process.put(__MODULE__, grown)
  end

  # The scheduler runs the resources' destructors once this process has yielded.
  defp collect_and_wait do
    :erlang.garbage_collect()
    Process.sleep(1)
  end
end
