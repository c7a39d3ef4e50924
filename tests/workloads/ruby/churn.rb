# churn.rb SECONDS: makes, runs and frees code, and compacts the heap. All names in one round have
# its number, so a frame with another's name stands out.
finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + ARGV[0].to_f
round = 1000
host = Class.new { def run(code, file) = eval(code, binding, file) }.new

def collect(round)
  round % 64 == 0 ? GC.compact : GC.start(full_mark: false)
end

while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
  round += 1
  host.run(<<~RUBY, "round#{round}.rb")
    class ::Class#{round}
      def outer#{round} = 40.times { inner#{round} }
      def inner#{round}
        i = 0
        i += 1 while i < 500
      end
      def collect#{round} = collect(#{round})
    end
    Class#{round}.new.outer#{round}
    Class#{round}.new.collect#{round}
    Object.send(:remove_const, :Class#{round})
  RUBY
end
