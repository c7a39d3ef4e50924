# pauses.rb SECONDS: as pauses.c, under 80 methods of which every fourth calls through a block.
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)

def level80
  gaps = []
  last = now
  finish = last + ARGV[0].to_f * 1e9
  while last < finish
    present = now
    gaps << present - last if present - last > 2000
    last = present
  end
  puts "pause #{gaps.sort[gaps.size / 2]}"
end

80.times do |i|
  call = i % 4 == 0 ? "[1].each { level#{i + 1} }" : "level#{i + 1}"
  Object.class_eval("def level#{i} = #{call}")
end
level0
