# Runs ExUnit tests from standard input on solution.ex, and reports each on descriptor 3.
defmodule Dyno do
  use GenServer

  def modules, do: :persistent_term.get({Dyno, :modules})

  def main do
    [token, skipped, source] = String.split(IO.read(:stdio, :eof), "\n", parts: 3)
    channel = Port.open({:fd, 3, 3}, [:out, :binary])

    report = fn kind, name, detail ->
      detail = detail |> String.split() |> Enum.join(" ") |> String.slice(0, 400)
      Port.command(channel, "#{token}\t#{kind}\t#{Enum.join(String.split(name), " ")}\t#{detail}\n")
    end

    Code.compiler_options(docs: true, debug_info: true)
    ExUnit.start(autorun: false)
    modules = compile(File.read!("solution.ex"), "solution.ex", "compile", report)

    if Enum.any?(modules, fn {module, _} -> inspect(module) =~ ~r/^(ExUnit|Dyno)\b/ end) do
      report.("crash", "", "the code replaces a module of ExUnit")
      System.halt(0)
    end

    File.mkdir_p!("ebin")
    for {module, beam} <- modules, do: File.write!("ebin/#{module}.beam", beam)
    Code.prepend_path("ebin")
    :persistent_term.put({Dyno, :modules}, modules)

    compile(source, "solution_test.exs", "crash", report)
    left_out = for name <- String.split(skipped, "\t", trim: true), do: {:test, String.to_atom(name)}

    # The waits are long, so that a busy machine fails no test.
    ExUnit.configure(
      formatters: [Dyno],
      dyno_report: report,
      exclude: left_out,
      seed: 0,
      max_cases: 1,
      timeout: :infinity,
      assert_receive_timeout: 2000
    )

    ExUnit.run()
    report.("done", "", "")
    System.halt(0)
  end

  defp compile(source, file, kind, report) do
    attempt = fn ->
      try do
        Code.compile_string(source, file)
      catch
        class, reason -> Exception.format_banner(class, reason)
      end
    end

    case Code.with_diagnostics(attempt) do
      {modules, _} when is_list(modules) ->
        modules

      {banner, diagnostics} ->
        report.(kind, "", Enum.find_value(diagnostics, banner, &(&1.severity == :error && &1.message)))
        System.halt(0)
    end
  end

  @impl true
  def init(options), do: {:ok, options[:dyno_report]}

  @impl true
  def handle_cast({:test_started, %{state: nil} = test}, report) do
    report.("start", name(test), to_string(test.name))
    {:noreply, report}
  end

  def handle_cast({:test_finished, test}, report) do
    case test.state do
      nil -> report.("pass", name(test), "")
      {:excluded, _} -> :ok
      {:failed, [{class, reason, _} | _]} -> report.("fail", name(test), Exception.format_banner(class, reason))
      {why, _} -> report.("fail", name(test), to_string(why))
    end

    {:noreply, report}
  end

  def handle_cast(_event, report), do: {:noreply, report}

  defp name(test) do
    test.name |> to_string() |> String.replace_prefix("test ", "") |> String.replace_prefix("#{test.tags[:describe]} ", "")
  end
end

Dyno.main()
