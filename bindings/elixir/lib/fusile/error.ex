defmodule Fusile.Error do
  @moduledoc "What `Fusile.Backend` and `Fusile.Compiler` raise for the library's errors."
  defexception [:message]

  @doc false
  def ok!({:ok, value}), do: value
  def ok!({:error, message}), do: raise(__MODULE__, message)
end
