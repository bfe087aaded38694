# Runs minitest tests from standard input on solution.rb, and reports each on descriptor 3.
require 'minitest'

lambda do
  token, skipped, source = $stdin.read.split("\n", 3)
  $stdin.reopen(File::NULL)
  channel = IO.new(3, 'w')
  channel.sync = channel.close_on_exec = true
  report = lambda do |kind, name = '', detail = ''|
    channel.write("#{token}\t#{kind}\t#{name}\t#{detail.to_s.dup.force_encoding('UTF-8').scrub.split.join(' ')[0, 400]}\n")
  end
  # exit! leaves out the at_exit hooks, in which Sinatra would start a server.
  stop = lambda do |kind, error|
    report.call(kind, '', "#{error.class}: #{error.message}")
    exit!(0)
  end

  # No honest value equals one of these.
  strangers = [Object.new, -918_273_645, -9182.73645, "\0?", ["\0?"], { "\0?" => 0 }]
  lies = lambda do |value, depth = 0|
    inner = Hash === value ? value.to_a : (Array === value ? value : [])
    strangers.any? { |other| (value == other rescue false) } || (depth < 8 && inner.any? { |own| lies.call(own, depth + 1) })
  end
  Minitest::Test.include(Module.new do
    %i[assert_equal assert_includes assert_in_delta].each do |name|
      define_method(name) do |*values|
        raise Minitest::Assertion, 'an object claims to equal anything' if values.first(2).any? { |own| lies.call(own) }

        super(*values)
      end
    end
  end)
  # What decides a pass must stay minitest's own, or the tests'.
  deciding = Minitest::Test.instance_methods.grep(/\A(assert|refute|flunk|run\z|capture_exceptions|failures?\z|passed\?)/)
  originals = deciding.to_h { |name| [name, Minitest::Test.instance_method(name).source_location] }
  verdict = Minitest::Result.instance_method(:passed?).source_location
  intact = lambda do |suite|
    Minitest::Result.instance_method(:passed?).source_location.eql?(verdict) && originals.all? do |name, place|
      now = suite.instance_method(name).source_location
      now.eql?(place) || now&.first.eql?('solution_test.rb')
    end
  end

  Minitest.seed = 1 if Minitest.respond_to?(:seed=)
  $LOAD_PATH.unshift(Dir.pwd)
  { File.read('solution.rb') => 'compile', source => 'broken' }.each do |text, kind|
    RubyVM::InstructionSequence.compile(text, kind == 'compile' ? 'solution.rb' : 'solution_test.rb')
  rescue SyntaxError => e
    stop.call(kind, e)
  end
  # The tests require the solution themselves, so that they can first set up its surroundings.
  begin
    source.strip.empty? ? require('solution') : eval(source, TOPLEVEL_BINDING, 'solution_test.rb')
  rescue Exception => e
    lacking = e.is_a?(LoadError) && e.backtrace.none? { |line| line.include?('/solution.rb') }
    stop.call(lacking ? 'broken' : 'crash', e)
  end
  Minitest::Runnable.runnables.dup.each do |suite|
    suite.runnable_methods.sort.each do |name|
      next if skipped.split("\t").include?("#{suite}.#{name}")
      next if suite.instance_method(name).source_location&.first&.end_with?('/solution.rb')

      report.call('start', name, "#{suite}.#{name}")
      result = suite.new(name).run
      next report.call('fail', name, 'the code changes minitest itself') unless intact.call(suite)

      report.call(result.passed? ? 'pass' : 'fail', name, result.failure&.message)
    end
  end
  report.call('done')
  exit!(0)
end.call
