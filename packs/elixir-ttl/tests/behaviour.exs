# The reply chooses its options, units and return shapes, so these tests find them by trial. Whatever they cannot find
# out how to call passes, and is left to the judge. There are three tests, so that one failure gives a mark of 3.
defmodule Dyno.CacheBehaviourTest do
  use ExUnit.Case

  @value "a stored value"

  # Whether the unit is milliseconds or seconds, one TTL is over within the patience and the other outlasts the tests.
  @brief 1
  @long 600_000
  @patience_ms 3_000

  setup do
    # Wrong guesses crash servers, whose logs would fill the output.
    :logger.set_primary_config(:level, :none)
    Code.ensure_loaded!(:timer)

    for name <- [:send_after, :start_timer], do: :erlang.trace_pattern({:erlang, name, :_}, true)

    for name <- [:send_after, :send_interval, :apply_after, :apply_interval, :apply_repeatedly],
        do: :erlang.trace_pattern({:timer, name, :_}, true)

    :ok
  end

  test "named instances keep their own entries and stats" do
    with [_ | _] = recipes <- recipes() do
      pair = Enum.find_value(recipes, &pair/1)
      assert pair, "a second named instance does not start beside the first"
      {one, other} = pair
      untouched = figures(other)

      for key <- ["a", "b", "c"], do: call(one, :put, [key, "an older value"])
      call(one, :put, ["a", @value])
      settle(one)
      for _ <- 1..5, do: assert(holds?(one, "a"), "a second put does not replace the value")
      for _ <- 1..7, do: call(one, :get, ["absent"])

      assert eventually(fn -> [3, 5, 7] -- figures(one) == [] end),
             "after 3 keys, 5 hits and 7 misses, stats gives #{inspect(call(one, :stats, []))}"

      assert [3, 5, 7] -- (figures(other) -- untouched) == [3, 5, 7], "instances share stats"
      refute holds?(other, "a"), "instances share entries"

      call(one, :delete, ["a"])
      assert eventually(fn -> gone?(one, "a") end), "delete leaves the entry"

      before = figures(one)
      for n <- 1..1000, do: call(one, :put, ["key #{n}", String.duplicate("#{n}", 16)])

      assert eventually(fn -> Enum.count(growth(before, figures(one)), &(&1 > 0)) >= 2 end),
             "the keys and the memory do not both grow with 1,000 more entries"
    end
  end

  test "entries expire by their own TTL and by the default" do
    with [recipe | _] = recipes <- recipes() do
      own = own_ttl(recipe)
      assert own != :ignored, "an entry outlives the TTL that its put gave"

      caches =
        for recipe <- recipes, key <- ttl_keys(), cache = start(recipe, [{key, @brief}]) do
          if is_function(own), do: call(cache, :put, ["long", @value, own.(@long)])
          if stored?(call(cache, :put, ["k", @value])), do: cache
        end

      with [_ | _] = caches <- Enum.filter(caches, & &1) do
        cache = first_to_expire(caches)
        assert cache, "an entry outlives the default TTL"

        if is_function(own),
          do: assert(holds?(cache, "long"), "the default TTL cuts a put's longer TTL short")
      end
    end
  end

  test "a timer evicts every 60 seconds, again and again" do
    with [recipe | _] <- recipes() do
      own = own_ttl(recipe)
      cache = start(recipe)

      call(
        cache,
        :put,
        if(is_function(own), do: ["live", @value, own.(@long)], else: ["k", @value])
      )

      settle(cache)
      set_by_put = timers()

      cond do
        cache.timers == [] ->
          waits? = Enum.any?([:timeout, :sleep, :after], &(&1 in atoms()))
          assert set_by_put != [] or waits?, "no timer is set"

        Enum.all?(cache.timers, &is_map/1) ->
          sweeps = Enum.filter(cache.timers, &(&1.ms in 50_000..70_000))
          assert sweeps != [], "the timer is set to #{hd(cache.timers).ms} ms by default"
          sweeps |> fire_and_expect_more(cache) |> fire_and_expect_more(cache)

          if is_function(own) do
            assert holds?(cache, "live"), "the timer evicts an entry that has not expired"
            assert evicts?(recipe, own), "the timer leaves expired entries"
          end

        true ->
          :left_to_the_judge
      end
    end
  end

  # Finding the interface

  # Each way of starting a cache that then gives back what was put in it.
  defp recipes do
    shapes = [
      &[[name: &1] ++ &2],
      &[&1, &2],
      &[&2, [name: &1]],
      &[&1, &2[:ttl]],
      &[&2[:ttl], [name: &1]]
    ]

    choices = [[] | Enum.map(ttl_keys(), &[{&1, @long}])]

    for {module, _beam} <- Dyno.modules(),
        function_exported?(module, :put, 3),
        shape <- shapes,
        trials = for(o <- choices, by <- [:name, :pid], do: {module, shape, o, by}),
        recipe = Enum.find(trials, &works?/1),
        do: recipe
  end

  defp works?(recipe) do
    with %{} = cache <- start(recipe) do
      works? = keeps?(cache, [])
      stop(cache)
      works?
    end
  end

  defp keeps?(cache, ttl) do
    stored?(call(cache, :put, ["kept", @value | ttl])) and settle(cache) and holds?(cache, "kept")
  end

  # Gives the function that turns a TTL into put's fourth argument, or :unknown, or :ignored if no entry expires.
  defp own_ttl(recipe) do
    forms = [(& &1) | for(key <- ttl_keys(), do: &[{key, &1}])]

    caches =
      for form <- forms, cache = start(recipe) do
        takes? =
          keeps?(cache, [form.(@long)]) and
            stored?(call(cache, :put, ["k", @value, form.(@brief)]))

        if takes?, do: Map.put(cache, :form, form), else: stop(cache)
      end

    case Enum.filter(caches, & &1) do
      [] ->
        :unknown

      caches ->
        found = first_to_expire(caches)
        Enum.each(caches, &stop/1)
        if found, do: found.form, else: :ignored
    end
  end

  defp ttl_keys, do: Enum.uniq([:ttl | atoms(~r/ttl|expir|life|live|max_age|default/)])

  # The atoms in the reply's code, among which are the names of its options.
  defp atoms(pattern \\ ~r//) do
    for {_module, beam} <- Dyno.modules(),
        {:ok, {_, [debug_info: code]}} <- [:beam_lib.chunks(beam, [:debug_info])],
        atom <- Enum.uniq(leaves(code)),
        is_atom(atom) and Atom.to_string(atom) =~ pattern,
        uniq: true,
        do: atom
  end

  # Starting and calling

  # The cache starts under a process of its own, which is traced to see what timers it and its children set.
  defp start({module, shape, options, by}, more \\ []) do
    name = :"cache_#{System.unique_integer([:positive])}"
    arguments = shape.(name, Keyword.merge(options, more))
    test = self()
    _earlier = timers()

    owner =
      spawn(fn ->
        Process.flag(:trap_exit, true)
        :erlang.trace(self(), true, [:call, :set_on_spawn, tracer: test])
        send(test, {self(), attempt(module, :start_link, arguments)})
        Process.sleep(:infinity)
      end)

    receive do
      {^owner, {:returned, {:ok, pid}}} when is_pid(pid) ->
        cache = %{
          module: module,
          owner: owner,
          pid: pid,
          handle: if(by == :name, do: name, else: pid)
        }

        on_exit(fn -> stop(cache) end)
        settle(cache)
        Map.put(cache, :timers, timers())

      {^owner, _refused} ->
        Process.exit(owner, :kill)
        nil
    end
  end

  defp stop(cache) do
    monitor = Process.monitor(cache.pid)
    Process.exit(cache.owner, :kill)
    Process.exit(cache.pid, :kill)
    receive do: ({:DOWN, ^monitor, _, _, _} -> nil)
  end

  defp pair(recipe) do
    with %{} = one <- start(recipe) do
      if other = start(recipe), do: {one, other}, else: stop(one)
    end
  end

  defp attempt(module, name, arguments) do
    {:returned, apply(module, name, arguments)}
  catch
    _kind, _reason -> :crashed
  end

  defp call(cache, name, arguments), do: attempt(cache.module, name, [cache.handle | arguments])

  # Waits until the server has handled all that was sent to it.
  defp settle(cache), do: attempt(:sys, :get_state, [cache.pid, 30_000]) != :crashed

  defp stored?(result), do: result != :crashed and :error not in leaves(result)
  defp holds?(cache, key), do: @value in leaves(call(cache, :get, [key]))

  defp gone?(cache, key) do
    result = call(cache, :get, [key])
    result != :crashed and @value not in leaves(result)
  end

  defp figures(cache), do: cache |> call(:stats, []) |> leaves() |> Enum.filter(&is_number/1)
  defp growth(before, now), do: Enum.zip_with(now, before, &-/2)

  defp leaves([head | tail]), do: leaves(head) ++ leaves(tail)
  defp leaves([]), do: []
  defp leaves(tuple) when is_tuple(tuple), do: leaves(Tuple.to_list(tuple))
  defp leaves(map) when is_map(map), do: leaves(Map.to_list(map))
  defp leaves(leaf), do: [leaf]

  # Time

  defp eventually(condition, tries \\ div(@patience_ms, 50)) do
    with falsy when falsy in [nil, false] and tries > 0 <- condition.() do
      Process.sleep(50)
      eventually(condition, tries - 1)
    end
  end

  # A cache may serve an expired entry until its timer fires.
  defp first_to_expire(caches) do
    expired = fn -> Enum.find(caches, &(settle(&1) and gone?(&1, "k"))) end

    with nil <- eventually(expired) do
      for cache <- caches, do: fire(cache.timers)
      eventually(expired, 10)
    end
  end

  # The timers set since the last look. One that cannot be fired from here is :opaque.
  defp timers do
    reference = :erlang.trace_delivered(:all)
    timers_until(reference)
  end

  defp timers_until(reference) do
    receive do
      {:trace, pid, :call, call} -> [timer(pid, call) | timers_until(reference)]
      {:trace_delivered, _, ^reference} -> []
    end
  end

  defp timer(pid, {module, name, arguments}) when name in [:send_after, :send_interval] do
    repeats? = name == :send_interval

    case {module, arguments} do
      {:timer, [ms, message]} -> %{ms: ms, to: pid, message: message, repeats?: repeats?}
      {_, [ms, to, message]} -> %{ms: ms, to: to, message: message, repeats?: repeats?}
      {_, [ms, to, message, []]} -> %{ms: ms, to: to, message: message, repeats?: repeats?}
      _ -> :opaque
    end
  end

  defp timer(_pid, _call), do: :opaque

  # Sends now what the timers would send later.
  defp fire(timers) do
    for %{to: to, message: message} <- Enum.uniq(timers),
        do: attempt(:erlang, :send, [to, message])
  end

  defp fire_and_expect_more(sweeps, cache) do
    fire(sweeps)
    assert settle(cache), "the timer's message crashes the server"

    if Enum.any?(sweeps, &match?(%{repeats?: true}, &1)) do
      sweeps
    else
      next = eventually(fn -> with [] <- timers(), do: nil end, 20)
      assert next, "the timer is not set again after it fires"
      next
    end
  end

  # Whether a count of keys falls back with no read. A cache that sorts its entries by the sweep that is due to evict
  # them ignores an early one, so each option that may be the interval is also tried at its shortest.
  defp evicts?(recipe, own) do
    intervals =
      for key <- atoms(~r/interval|every|period|sweep|evict|clean|purge/), do: [{key, @brief}]

    Enum.any?([[] | intervals], fn options ->
      with %{} = cache <- start(recipe, options) do
        evicts? = count_falls_back?(cache, own, options == [])
        stop(cache)
        evicts?
      end
    end)
  end

  defp count_falls_back?(cache, own, by_hand?) do
    empty = figures(cache)
    for key <- ["a", "b", "c"], do: call(cache, :put, [key, @value, own.(@long)])
    settle(cache)
    live = figures(cache)
    for n <- 1..7, do: call(cache, :put, ["#{n}", @value, own.(@brief)])
    settle(cache)

    fallen? = fn -> {3, 0} in Enum.zip(growth(empty, live), growth(live, figures(cache))) end

    if by_hand? do
      # A timer may be good for one sweep only, so each round fires those that the last one set.
      timers()
      Process.put(:due, cache.timers)

      eventually(fn ->
        fire(Process.get(:due))
        settle(cache)
        with [_ | _] = next <- timers(), do: Process.put(:due, next)
        fallen?.()
      end)
    else
      Enum.any?(cache.timers, &match?(%{ms: ms} when ms <= 1000, &1)) and eventually(fallen?)
    end
  end
end
