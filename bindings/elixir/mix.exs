defmodule Mix.Tasks.Compile.FusileNif do
  @moduledoc "Builds the NIF against the Fusile that pkg-config finds."
  use Mix.Task.Compiler

  @sources Path.wildcard(Path.join(__DIR__, "c_src/*.[ch]"))

  @impl true
  def run(_arguments) do
    library = Path.join(Mix.Project.app_path(), "priv/fusile_nif.so")
    if Mix.Utils.stale?(@sources, [library]), do: build(library), else: {:noop, []}
  end

  defp build(library) do
    File.mkdir_p!(Path.dirname(library))
    erts = Path.join([:code.root_dir(), "erts-#{:erlang.system_info(:version)}", "include"])
    [folder] = pkg_config(["--variable=libdir"], &[String.replace(&1, "\\", "")])

    run!(
      System.get_env("CC", "cc"),
      ~w(-std=c11 -O2 -Wall -Wextra -fPIC -shared -fvisibility=hidden) ++
        ["-isystem", erts, "-o", library, "-Xlinker", "-rpath", "-Xlinker", folder] ++
        Enum.filter(@sources, &String.ends_with?(&1, ".c")) ++
        pkg_config(["--cflags", "--libs"], &OptionParser.split/1)
    )

    {:ok, []}
  end

  defp pkg_config(arguments, parse) do
    "pkg-config" |> run!(arguments ++ ["fusile"]) |> String.trim() |> parse.()
  end

  defp run!(program, arguments) do
    case System.cmd(program, arguments) do
      {output, 0} -> output
      _ -> Mix.raise("#{program} failed. Is Fusile installed, and on PKG_CONFIG_PATH?")
    end
  end
end

defmodule Fusile.MixProject do
  use Mix.Project

  def project do
    [
      app: :fusile,
      version: "0.1.0",
      elixir: "~> 1.14",
      description: "Fusile's tensors, as an Nx back end needs them",
      compilers: [:fusile_nif | Mix.compilers()],
      deps: []
    ]
  end
end
