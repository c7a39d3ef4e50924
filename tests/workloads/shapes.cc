// Works under C++ functions of each kind of name.
#include <string>

#include "work.h"

namespace
{
INLINED void hidden_inline(double seconds)
{
	work_for(seconds);
}

FRAME void hidden(double seconds)
{
	hidden_inline(seconds);
}
} // namespace

namespace geo
{
template <typename T> struct Grid {
	FRAME std::string operator()(T seconds) const
	{
		hidden(seconds);
		return "done";
	}
};

template <typename T> FRAME T smooth(T seconds)
{
	return seconds + static_cast<T>(Grid<T>()(seconds).size());
}
} // namespace geo

int main(int argc, char **)
{
	return geo::smooth(0.3 * argc) < 0;
}
