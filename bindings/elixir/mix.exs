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
      description: "An Nx back end and defn compiler on Fusile",
      compilers: [:fusile_nif | Mix.compilers()],
      test_ignore_filters: [~r"^test/support/"],
      deps: deps()
    ]
  end

  # An Nx that Mix does not manage, such as one on ERL_LIBS, is used too.
  def application do
    [mod: {Fusile.Application, []}, extra_applications: if(has_nx?(), do: [:nx], else: [])]
  end

  # Mix cannot load a project that names a package unless Hex is installed, and Nx needs Elixir
  # 1.17.
  defp deps do
    if Code.ensure_loaded?(Hex) and Version.match?(System.version(), "~> 1.17"),
      do: [{:nx, "~> 0.13.1", optional: true}],
      else: []
  end

  defp has_nx?, do: is_list(:code.lib_dir(:nx))
end
