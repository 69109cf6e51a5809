defmodule Fusile.NIF do
  @moduledoc false
  @on_load :load

  def load do
    :fusile |> :code.priv_dir() |> :filename.join(~c"fusile_nif") |> :erlang.load_nif(0)
  end

  def call(_trace, _op, _arguments), do: :erlang.nif_error(:not_loaded)
  def from_binary_like(_binary, _model), do: :erlang.nif_error(:not_loaded)
  def to_binary(_tensor), do: :erlang.nif_error(:not_loaded)
  def describe(_tensor), do: :erlang.nif_error(:not_loaded)
  def deallocate(_tensor), do: :erlang.nif_error(:not_loaded)
  def load_graph(_path), do: :erlang.nif_error(:not_loaded)
  def save_graph(_graph, _path), do: :erlang.nif_error(:not_loaded)
  def run_graph(_trace, _graph, _inputs), do: :erlang.nif_error(:not_loaded)
  def describe_graph(_graph), do: :erlang.nif_error(:not_loaded)
  def begin_trace(_specs), do: :erlang.nif_error(:not_loaded)
  def finish_trace(_trace, _outputs), do: :erlang.nif_error(:not_loaded)

  def transform_graph(_name, _graph, _other, _integers, _extent),
    do: :erlang.nif_error(:not_loaded)

  def memory, do: :erlang.nif_error(:not_loaded)
end
