# tiny.rb SECONDS: calls that end at once, so that many samples fall between two frames. Each method
# has one caller, whose name begins its own.
def a_1_x(n) = n + n

def a_1(n) = a_1_x(n) + 1

def a_2(n) = n.to_s

def a(n) = a_1(n) + a_2(n).size

def b_1(n) = [n]

def b_2(n, m = n) = n ^ m

def b(n) = { n => 1 }.each_key { b_1(n) } && b_2(n)

def c_1(n) = raise(KeyError, "", [])

def c(n)
  c_1(n) if n % 16 == 0
rescue KeyError
  n
end

def d_1 = Fiber.yield

def d = loop { d_1 }

fiber = Fiber.new { d }
finish = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + ARGV[0].to_f
while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < finish
  1000.times do |n|
    a(n)
    b(n)
    c(n)
    fiber.resume if n % 4 == 0
  end
end
