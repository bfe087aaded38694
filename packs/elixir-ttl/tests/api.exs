# The reply chooses its module's name, options and return shapes, so these tests only inspect it.
defmodule Dyno.CacheApiTest do
  use ExUnit.Case

  @api [start_link: 1, start_link: 2, put: 3, put: 4, get: 2, delete: 2, stats: 1]

  # The cache is the module that exports most of the API. Between a facade and
  # a server that export the same, it is the better described one.
  defp cache do
    ranked =
      for {module, _beam} <- Dyno.modules(),
          exported = Enum.filter(@api, &exported?(module, &1)),
          exported != [] do
        described =
          Enum.count(exported, &documented?(module, &1)) +
            Enum.count(exported, &typed?(module, &1))

        {length(exported), described, module}
      end

    assert ranked != [], "no module exports any of the API"
    ranked |> Enum.max() |> elem(2)
  end

  defp exported?(module, {name, arity}) do
    Code.ensure_loaded?(module) and function_exported?(module, name, arity)
  end

  # Each definition of a name, as the arities that its default arguments give, and its doc.
  defp definitions(module, name) do
    case Code.fetch_docs(module) do
      {:docs_v1, _, _, _, _, _, entries} ->
        for {{:function, ^name, arity}, _, _, doc, meta} <- entries do
          {(arity - Map.get(meta, :defaults, 0))..arity, doc}
        end

      _ ->
        []
    end
  end

  defp text?(%{"en" => text}), do: String.trim(text) != ""
  defp text?(_none_or_hidden), do: false

  # One doc may describe all the arities of a name.
  defp documented?(module, {name, _arity}) do
    Enum.any?(definitions(module, name), fn {_arities, doc} -> text?(doc) end)
  end

  # One spec may cover all the arities of a definition with default arguments.
  defp typed?(module, {name, arity}) do
    shared =
      for {arities, _doc} <- definitions(module, name), arity in arities, n <- arities, do: n

    case Code.Typespec.fetch_specs(module) do
      {:ok, specs} -> Enum.any?([arity | shared], &List.keymember?(specs, {name, &1}, 0))
      :error -> false
    end
  end

  defp assert_exported(name) do
    module = cache()

    for {^name, arity} = function <- @api do
      assert exported?(module, function), "#{inspect(module)} does not export #{name}/#{arity}"
    end
  end

  defp assert_each(name, holds?, attribute) do
    module = cache()
    functions = for {^name, _} = function <- @api, exported?(module, function), do: function
    assert functions != [], "#{inspect(module)} does not export #{name}"

    for {_, arity} = function <- functions do
      assert holds?.(module, function), "#{name}/#{arity} has no #{attribute}"
    end
  end

  test "the module is documented" do
    assert {:docs_v1, _, _, _, doc, _, _} = Code.fetch_docs(cache())
    assert text?(doc), "there is no @moduledoc"
  end

  test "start_link is exported" do
    assert_exported(:start_link)
  end

  test "start_link is documented" do
    assert_each(:start_link, &documented?/2, "@doc")
  end

  test "start_link has a typespec" do
    assert_each(:start_link, &typed?/2, "@spec")
  end

  test "put is exported" do
    assert_exported(:put)
  end

  test "put is documented" do
    assert_each(:put, &documented?/2, "@doc")
  end

  test "put has a typespec" do
    assert_each(:put, &typed?/2, "@spec")
  end

  test "get is exported" do
    assert_exported(:get)
  end

  test "get is documented" do
    assert_each(:get, &documented?/2, "@doc")
  end

  test "get has a typespec" do
    assert_each(:get, &typed?/2, "@spec")
  end

  test "delete is exported" do
    assert_exported(:delete)
  end

  test "delete is documented" do
    assert_each(:delete, &documented?/2, "@doc")
  end

  test "delete has a typespec" do
    assert_each(:delete, &typed?/2, "@spec")
  end

  test "stats is exported" do
    assert_exported(:stats)
  end

  test "stats is documented" do
    assert_each(:stats, &documented?/2, "@doc")
  end

  test "stats has a typespec" do
    assert_each(:stats, &typed?/2, "@spec")
  end
end
