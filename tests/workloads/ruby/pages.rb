# pages.rb SECONDS: a web application's work. It routes requests through layers, renders templates
# and JSON, and raises now and then. It prints a line once it is warm, and its rate at the end.
require "erb"
require "json"
require "securerandom"

Row = Struct.new(:id, :title, :tags)

class Layer
  def initialize(inner) = @inner = inner

  def call(request) = catch(:halt) { [request].map { |each| @inner.call(each) }.first }
end

class Page
  include ERB::Util
  ERB.new(<<~HTML).def_method(self, "render(rows)", "page.erb")
    <% rows.each do |row| %>
      <li id="<%= row.id %>"><%= h(row.title) %> <%= row.tags.sort.join(", ") %></li>
    <% end %>
  HTML

  def rows = Array.new(40) { |i| Row.new(i, "<b>#{SecureRandom.hex(4)}</b>", %w[c a b]) }

  def call(request)
    raise KeyError if request % 7 == 0
    request.even? ? render(rows) : JSON.parse(JSON.generate(rows.map(&:to_h)))
  rescue KeyError
    ERB.new("<%= request %> is missing").result(binding)
  end
end

def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

application = 20.times.inject(Page.new) { |inner, _| Layer.new(inner) }
500.times { |request| application.call(request) }
puts "warm"
$stdout.flush
start = now
count = 0
application.call(count += 1) while now < start + ARGV[0].to_f
puts count / (now - start)
