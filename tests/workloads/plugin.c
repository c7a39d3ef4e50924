/* Built with different names and frame sizes, to put other code and rules at one address. */
#include "work.h"

#ifndef PLUGIN_NAME
#define PLUGIN_NAME plugin
#define PLUGIN_FRAME 200
#endif

FRAME static void PLUGIN_NAME(double seconds)
{
	volatile char frame[PLUGIN_FRAME];

	frame[0] = 1;
	work_for(seconds);
	scratch += frame[0];
}

FRAME void enter_plugin(double seconds)
{
	PLUGIN_NAME(seconds);
	scratch++;
}
