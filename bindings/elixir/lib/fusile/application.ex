defmodule Fusile.Application do
  @moduledoc false
  use Application

  @impl true
  def start(_type, _arguments),
    do: Supervisor.start_link([Fusile.Compiler.Cache], strategy: :one_for_one)
end
