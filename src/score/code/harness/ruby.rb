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
      report.call(result.passed? ? 'pass' : 'fail', name, result.failure&.message)
    end
  end
  report.call('done')
  exit!(0)
end.call
