# The reply chooses its module's name, options and return shapes, so these tests only inspect it.
# There are three, so that one failure gives a mark of 3.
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

  # One doc may describe all the arities of a definition with default arguments.
  defp documented?(module, {name, arity}) do
    Enum.any?(definitions(module, name), fn {arities, doc} -> arity in arities and text?(doc) end)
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

  defp assert_each(holds?, attribute) do
    module = cache()

    for {name, arity} = function <- @api, exported?(module, function) do
      assert holds?.(module, function), "#{name}/#{arity} has no #{attribute}"
    end
  end

  test "the API is exported" do
    module = cache()

    for {name, arity} = function <- @api do
      assert exported?(module, function), "#{inspect(module)} does not export #{name}/#{arity}"
    end
  end

  test "the module and its API are documented" do
    assert {:docs_v1, _, _, _, doc, _, _} = Code.fetch_docs(cache())
    assert text?(doc), "there is no @moduledoc"
    assert_each(&documented?/2, "@doc")
  end

  test "the API has typespecs" do
    assert_each(&typed?/2, "@spec")
  end
end
