# calls.rb SECONDS [CASE...]: spins under each kind of call, and prints Ruby's own backtrace there.
require "json"

SECONDS = ARGV.shift.to_f
sleep 0.2 # so that a busy profiler has seen the interpreter

def now
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

def count_up
  i = 0
  i += 1 while i < 2000 # the loop
end

def spin
  places = caller_locations.map { |place| [place.label, place.path, place.lineno] }
  puts JSON.generate([$case, places])
  $stdout.flush
  finish = now + SECONDS
  count_up while now < finish
  0
end

module Shop
  module Priced
    def price = spin
  end

  class Item
    include Priced
    @note = "Decoy"

    def self.make = new

    def initialize
      self << 1
    end

    def <<(_other) = price
  end

  def self.open = Item.make
end

# Its name comes after its other variables.
Late = Class.new do
  @note = "Decoy".freeze
  def größe = spin
  alias_method :size, :größe
end

class Made
  define_method(:made) { spin }

  def method_missing(*) = made
end

def methods_case = Shop.open

def late_case = Late.new.size

def blocks_case
  [1].each_index do
    { a: 1 }.each_pair do
      "a".match?(/a/) && "a".gsub(/a/) { spin.to_s }
    end
  end
end

def made_case = Made.new.anything

def unnamed_case
  object = Object.new
  def object.own = Class.new { def nameless = spin }.new.nameless
  object.own
end

def eval_case = eval("\n\nspin", binding, "template.erb", 10)

def rescue_case
  raise "on purpose"
rescue RuntimeError
  spin
end

def sort_case = [1, 2].sort { spin }

def in_thread = spin

def thread_case
  Thread.new do
    Thread.current.name = "a long name, with é and 名"
    in_thread
    sleep 0.3 # its name is read a moment after its first sample
  end.join
end

def in_fiber = spin

def fiber_case = Fiber.new { in_fiber }.resume

def fork_case = Process.wait(fork { spin })

def descend(depth) = depth.zero? ? spin : descend(depth - 1)

def deep_case = descend(900)

# Its last line lies far into the index of its lines.
eval("def long_case\n#{"$sink = 1\n" * 700}spin\nend", binding, "long.rb", 1)

all = %w[methods late blocks made unnamed eval rescue sort thread fiber fork deep long]
(ARGV.empty? ? all : ARGV).each_entry do |name|
  $case = name
  __send__("#{name}_case")
end
