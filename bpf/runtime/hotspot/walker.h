/* HotSpot's frames are on the native stack, so they are found within the native walk. */
#pragma once

#include "bpf/runtime/hotspot/stepper.h"

__noinline __u32 hotspot_add_section(__u32 context)
{
	return WALKS(hotspot) ? stepper_close(context) : 0;
}
