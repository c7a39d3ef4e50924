# Threads that wait in different ways. It prints a line once they all do.
def hang = Queue.new.pop # the wait

def nap
  sleep 0.02 while true # the nap
end

threads = [Thread.new { hang }, Thread.new { Fiber.new { nap }.resume }]
threads[0].name = "a thread that waits for ever"
Thread.pass until threads.all?(&:stop?)
puts "waiting"
$stdout.flush
sleep # the long sleep
