// Works on a fiber of Boost.Context.
#include <boost/context/fiber.hpp>

#include "work.h"

extern "C" FRAME void on_fiber()
{
	work_for(0.3);
}

int main()
{
	using boost::context::fiber;

	fiber([](fiber &&parent) {
		on_fiber();
		return std::move(parent);
	}).resume();
}
