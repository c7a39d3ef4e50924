/* A marker is prctl(MARKER_OPTION, id of the launch). ctprof takes the thread's stack there. */
#pragma once

#define MARKER_OPTION 0x43545047
