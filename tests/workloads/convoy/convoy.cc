// Threads take turns at a lock, which each holds while it sleeps. Others never get any work.
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

static std::mutex ledger, queue;
static std::condition_variable has_work;
static bool is_done;

__attribute__((noinline)) void idle()
{
	std::unique_lock<std::mutex> guard(queue);

	has_work.wait(guard, [] { return is_done; });
}

__attribute__((noinline)) void update()
{
	std::lock_guard<std::mutex> guard(ledger); // the lock

	std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

int main()
{
	std::vector<std::thread> pool, workers;

	for (int i = 0; i < 8; i++)
		pool.emplace_back(idle);
	for (int i = 0; i < 4; i++)
		workers.emplace_back([] {
			for (int round = 0; round < 20; round++) {
				update();
				std::this_thread::sleep_for(std::chrono::milliseconds(1));
			}
		});
	for (auto &worker : workers)
		worker.join();
	queue.lock();
	is_done = true;
	queue.unlock();
	has_work.notify_all();
	for (auto &thread : pool)
		thread.join();
}
